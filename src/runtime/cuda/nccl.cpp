#include "runtime/cuda/nccl.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

#include "runtime/cuda/kernels.h"
#include "runtime/cuda/watchdog.h"
#include "runtime/support/failure.h"
#include "schema/types.h"

namespace frit::runtime::cuda {
namespace {

// In the order of ncclDataType_t. Its ncclRedOp_t is frit_combine.
constexpr std::array types = {FRIT_I8,  FRIT_U8,  FRIT_I32, FRIT_U32, FRIT_I64,
                              FRIT_U64, FRIT_F16, FRIT_F32, FRIT_F64, FRIT_BF16};
constexpr int byte_type = 1;
// The result of a communicator that does not block, until it is ready.
constexpr int in_progress = 7;
constexpr std::chrono::minutes default_timeout(10);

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
    const std::chrono::milliseconds timeout(options.timeout_milliseconds);
    watchdog_.emplace(
        memory_, timeout.count() == 0 ? default_timeout : timeout, [this] { return has_failed(); },
        [this] { abort(); });
  }

  void start(const frit_collective &collective, void *stream) override {
    const Scope scope(memory_);
    if (started_ == events_.size()) {
      events_.push_back(create_event());
    }
    Handle event = events_[started_].get();
    cuda::check(driver().record_event(event, stream), "record an event");
    cuda::check(driver().wait_for_event(stream_.get(), event, 0), "order two streams");
    {
      const std::lock_guard lock(in_use_);
      check();
      enqueue(collective);
    }
    cuda::check(driver().record_event(event, stream_.get()), "record an event");
    ++started_;
  }

  void wait(void *stream) override {
    const Scope scope(memory_);
    --started_;
    events_.push_back(std::move(events_.front()));
    events_.pop_front();
    cuda::check(driver().wait_for_event(stream, events_.back().get(), 0), "order two streams");
  }

  bool is_capturable() const override { return true; }
  void watch(void *stream, const std::function<void()> &work) const override {
    watchdog_->watch(stream, work);
  }
  void check() const override { watchdog_->check(); }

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
    int result = function<Arguments...>(name)(arguments...);
    for (; result == in_progress; result = state()) {
      check();
    }
    if (result != 0) {
      refuse(FRIT_DEVICE_ERROR, name, " failed with the result ", result);
    }
  }

  template <typename... Parameters>
  int (*function(const char *name) const)(Parameters...) {
    void *address = dlsym(library_.get(), name);
    if (address == nullptr) {
      refuse(FRIT_UNSUPPORTED_DEVICE, "the process has no NCCL with ", name);
    }
    return reinterpret_cast<int (*)(Parameters...)>(address);
  }

  int state() const {
    int state = 0;
    get_state_(communicator_, &state);
    return state;
  }

  bool has_failed() const {
    const int result = state();
    return result != 0 && result != in_progress;
  }

  // That frees the communicator, so a call of NCCL is let finish, unless it too waits for a rank.
  void abort() {
    if (in_use_.try_lock_for(std::chrono::seconds(1))) {
      in_use_.unlock();
    }
    abort_(communicator_);
  }

  const DeviceMemory &memory_;
  int ranks_;
  void *communicator_;
  // With none, a function is sought in the program itself.
  std::unique_ptr<void, int (*)(void *)> library_{dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD),
                                                  dlclose};
  int (*get_state_)(void *, int *) = function<void *, int *>("ncclCommGetAsyncError");
  int (*abort_)(void *) = function<void *>("ncclCommAbort");
  std::timed_mutex in_use_;
  Owned stream_ = {nullptr, nullptr};
  std::deque<Owned> events_;  // the first `started_` mark the ends of those that are under way
  size_t started_ = 0;
  std::optional<Watchdog> watchdog_;
};

}  // namespace

std::unique_ptr<Transport> nccl_transport(const DeviceMemory &memory, const frit_options &options) {
  return std::make_unique<Nccl>(memory, options);
}

}  // namespace frit::runtime::cuda
