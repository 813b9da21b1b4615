#include "runtime/cuda/nccl.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>

#include "runtime/cuda/kernels.h"
#include "runtime/support/failure.h"
#include "schema/types.h"

namespace frit::runtime::cuda {
namespace {

// In the order of ncclDataType_t. Its ncclRedOp_t is frit_combine.
constexpr std::array types = {FRIT_I8,  FRIT_U8,  FRIT_I32, FRIT_U32, FRIT_I64,
                              FRIT_U64, FRIT_F16, FRIT_F32, FRIT_F64, FRIT_BF16};
constexpr int byte_type = 1;

class Nccl final : public Transport {
 public:
  Nccl(const DeviceMemory &memory, const frit_options &options)
      : memory_(memory), ranks_(options.ranks), communicator_(options.nccl) {
    int rank = 0;
    int ranks = 0;
    call("ncclCommUserRank", communicator_, &rank);
    call("ncclCommCount", communicator_, &ranks);
    if (rank != options.rank || ranks != options.ranks) {
      refuse(FRIT_INVALID_ARGUMENT, "the options are of rank ", options.rank, " of ", options.ranks,
             ", and the communicator is of rank ", rank, " of ", ranks);
    }
    const Scope scope(memory_);
    stream_ = create_stream();
  }

  void start(const frit_collective &collective, void *stream) override {
    const Scope scope(memory_);
    if (started_ == events_.size()) {
      events_.push_back(create_event());
    }
    Handle event = events_[started_].get();
    check(driver().record_event(event, stream), "record an event");
    check(driver().wait_for_event(stream_.get(), event, 0), "order two streams");
    enqueue(collective);
    check(driver().record_event(event, stream_.get()), "record an event");
    ++started_;
  }

  void wait(void *stream) override {
    const Scope scope(memory_);
    --started_;
    events_.push_back(std::move(events_.front()));
    events_.pop_front();
    check(driver().wait_for_event(stream, events_.back().get(), 0), "order two streams");
  }

  bool is_capturable() const override { return true; }

 private:
  void enqueue(const frit_collective &collective) const {
    const auto &[operation, combine, code, root, input, output, elements] = collective;
    const TypeInfo &info = info_of(type_with(&TypeInfo::code, code).value());
    const size_t bytes = elements * info.bits / 8;
    Handle stream = stream_.get();
    if (operation == FRIT_ALL_GATHER) {
      call("ncclAllGather", input, output, bytes, byte_type, communicator_, stream);
    } else if (operation == FRIT_BROADCAST) {
      call("ncclBroadcast", input, output, bytes, byte_type, root, communicator_, stream);
    } else if (operation == FRIT_ALL_TO_ALL) {
      const size_t part = bytes / ranks_;
      call("ncclGroupStart");
      for (int peer = 0; peer < ranks_; ++peer) {
        const void *from = static_cast<const std::byte *>(input) + peer * part;
        void *to = static_cast<std::byte *>(output) + peer * part;
        call("ncclSend", from, part, byte_type, peer, communicator_, stream);
        call("ncclRecv", to, part, byte_type, peer, communicator_, stream);
      }
      call("ncclGroupEnd");
    } else if (const auto *type = std::ranges::find(types, code); type == types.end()) {
      refuse(FRIT_INVALID_ARGUMENT, "NCCL cannot combine values of ", info.name);
    } else {
      const bool is_whole = operation == FRIT_ALL_REDUCE;
      call(is_whole ? "ncclAllReduce" : "ncclReduceScatter", input, output,
           size_t{is_whole ? elements : elements / ranks_}, static_cast<int>(type - types.begin()),
           combine, communicator_, stream);
    }
  }

  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_.get(), name));
    if (function == nullptr) {
      refuse(FRIT_UNSUPPORTED_DEVICE, "the process has no NCCL with ", name);
    }
    if (const int result = function(arguments...); result != 0) {
      refuse(FRIT_DEVICE_ERROR, name, " failed with the result ", result);
    }
  }

  const DeviceMemory &memory_;
  int ranks_;
  void *communicator_;
  // With none, a function is sought in the program itself.
  std::unique_ptr<void, int (*)(void *)> library_{dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD),
                                                  dlclose};
  Owned stream_ = {nullptr, nullptr};
  std::deque<Owned> events_;  // the first `started_` mark the ends of those that are under way
  size_t started_ = 0;
};

}  // namespace

std::unique_ptr<Transport> nccl_transport(const DeviceMemory &memory, const frit_options &options) {
  return std::make_unique<Nccl>(memory, options);
}

}  // namespace frit::runtime::cuda
