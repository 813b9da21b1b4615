#include "frontend/onnx/scope.h"

namespace frit::onnx {
namespace {

// Enough for any shape, list of axes or list of pads.
constexpr int64_t max_baked_elements = 64;

// Such an initializer shapes the graph. Any other is a parameter, which a user may replace.
bool is_structural(const Tensor &tensor) {
  return tensor.extents().empty() || tensor.size() == 0 ||
         (!is_float(tensor.type()) && tensor.size() <= max_baked_elements);
}

}  // namespace

void Scope::define(const std::string &name, const Array &value) {
  if (file_.initializers.contains(name) || !values_.emplace(name, known_.folded(value)).second) {
    fail("the name '{}' is given to two values", name);
  }
}

Array Scope::value_of(const std::string &name) {
  if (const auto found = values_.find(name); found != values_.end()) {
    return found->second;
  }
  const auto initializer = file_.initializers.find(name);
  if (initializer == file_.initializers.end()) {
    fail("'{}' is not an input, an initializer or the output of an earlier node", name);
  }
  if (const auto *unsupported = std::get_if<Unsupported>(&initializer->second)) {
    fail("initializer '{}': {}", name, unsupported->reason);
  }
  const auto &tensor = std::get<Tensor>(initializer->second);
  const Array value = is_structural(tensor) ? builder_.constant(tensor) : weight(name, tensor);
  values_.emplace(name, value);
  return value;
}

Array Scope::constant(const std::string &name, const Tensor &tensor) {
  return tensor.size() <= max_baked_elements ? builder_.constant(tensor) : weight(name, tensor);
}

std::optional<Numbers> Scope::numbers_of(const std::string &name) {
  const Value value = value_of(name).value();
  if (const auto found = weights_.find(value); found != weights_.end()) {
    return onnx::numbers_of(found->second);
  }
  return known_.of(value);
}

Array Scope::weight(const std::string &name, const Tensor &tensor) {
  const Array value = builder_.weight(name, tensor);
  weights_.emplace(value.value(), tensor);
  return value;
}

}  // namespace frit::onnx
