#include "plugins/calls.h"

#include <string_view>

namespace frit::api {

std::string text_of(const Caller &caller) {
  return fmt::format("{}:{}", caller.at.file_name(), caller.at.line());
}

void fail_at(const Caller &caller, const std::string &layer, const std::vector<Array> &operands,
             const std::exception &error) {
  std::string_view reason = error.what();
  if (layer.empty()) {
    fail("{}: {}", text_of(caller), reason);
  }
  std::string subject = fmt::format("in layer '{}'", layer);
  if (reason.starts_with(subject + ": ")) {
    reason.remove_prefix(subject.size() + 2);
  }
  for (const Array &operand : operands) {
    subject += (&operand == operands.data() ? " of " : ", ") + Bridge::unwrap(operand).text();
  }
  fail("{}: {}: {}", text_of(caller), subject, reason);
}

}  // namespace frit::api
