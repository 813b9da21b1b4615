#include "runtime/transport.h"

#include <tuple>

#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

class CallersTransport final : public Transport {
 public:
  explicit CallersTransport(const frit_transport &table) : table_(table) {}

  void start(const frit_collective &collective, void *stream) override {
    call(table_.start, &collective, stream);
  }
  void wait(void *stream) override { call(table_.wait, stream); }

 private:
  template <typename Function, typename... Arguments>
  void call(Function function, Arguments... arguments) const {
    frit_error error = {};
    if (function(table_.user, arguments..., &error) != FRIT_OK) {
      error.message[sizeof error.message - 1] = 0;
      refuse(FRIT_DEVICE_ERROR, "a collective failed: ", static_cast<const char *>(error.message));
    }
  }

  frit_transport table_;
};

}  // namespace

void TransportCall::run(void *stream) const {
  if (collective) {
    transport->start(*collective, stream);
  } else {
    transport->wait(stream);
  }
}

bool TransportCall::operator==(const TransportCall &other) const {
  const auto fields_of = [](const TransportCall &transfer) {
    const auto [operation, combine, type, root, input, output, elements] =
        transfer.collective.value_or(frit_collective{.operation = -1});
    return std::tuple(transfer.transport, operation, combine, type, root, input, output, elements);
  };
  return fields_of(*this) == fields_of(other);
}

std::unique_ptr<Transport> callers_transport(const frit_transport &table) {
  if (table.start == nullptr || table.wait == nullptr) {
    refuse(FRIT_INVALID_ARGUMENT, "a transport needs both `start` and `wait`");
  }
  return std::make_unique<CallersTransport>(table);
}

}  // namespace frit::runtime
