#include "runtime/device.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/job_list.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/nccl.h"
#include "runtime/cuda/profiler.h"
#include "runtime/faults.h"
#include "runtime/support/cuda_memory.h"
#include "runtime/variants.h"

namespace frit::runtime {
namespace cuda {
namespace {

// Holds objects of the driver's, so that they are made and destroyed with their context current.
template <typename Objects>
class InContext {
 public:
  template <typename... Arguments>
  explicit InContext(const DeviceMemory &memory, const Arguments &...arguments) : memory_(memory) {
    const Scope scope(memory_);
    objects_ = std::make_unique<Objects>(arguments...);
  }
  InContext(const InContext &) = delete;
  InContext &operator=(const InContext &) = delete;
  ~InContext() {
    const Scope scope(memory_);
    objects_.reset();
  }

  Objects &operator*() const { return *objects_; }
  Objects *operator->() const { return objects_.get(); }

 private:
  const DeviceMemory &memory_;
  std::unique_ptr<Objects> objects_;
};

void launch_kernel(const KernelNode &node, Handle stream, bool may_start_early) {
  const LaunchAttribute early;
  const LaunchConfiguration configuration = {node.blocks, node.threads, node.shared_bytes,
                                             stream,      &early,       1};
  check(may_start_early
            ? hopper_driver().launch_with_attributes(&configuration, node.function, node.parameters,
                                                     nullptr)
            : driver().launch_kernel(node.function, node.blocks[0], node.blocks[1], node.blocks[2],
                                     node.threads[0], node.threads[1], node.threads[2],
                                     node.shared_bytes, stream, node.parameters, nullptr),
        "launch a kernel");
}

// A handle does not tell streams apart: cudaStreamPerThread is another stream in each thread, and a
// new stream may get the handle of one that was destroyed while it still had work.
std::optional<unsigned long long> identity_of(Handle stream) {
  if (stream == nullptr) {
    return std::nullopt;
  }
  unsigned long long id = 0;
  check(driver().get_stream_id(stream, &id), "query the stream");
  return id;
}

bool is_captured(Handle stream) {
  int status = capture_status_none;
  check(driver().get_capture_status(stream, &status), "query the stream");
  return status != capture_status_none;
}

template <typename Work>
void under_watch(std::span<const Job> jobs, Handle stream, const Work &work) {
  const auto found = std::ranges::find_if(jobs, &Job::transfer);
  if (found == jobs.end()) {
    work();
  } else {
    found->transfer->transport->watch(stream, work);
  }
}

// Jobs in order, whichever streams they come on. It needs its context current.
class Queue {
 public:
  explicit Queue(const Kernels &kernels)
      : writer_(kernels, address_on_device(fault_word_.get())), library_(kernels.use_library()) {}
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue() {
    if (is_end_unmarked_) {
      driver().record_event(finished_.get(), nullptr);
    }
    driver().synchronize_event(finished_.get());
  }

  // Each job must launch something.
  void run(std::span<const Job> jobs, Handle stream, bool is_apart = false) {
    if (is_captured(stream)) {
      under_watch(jobs, stream, [&] {
        for (const Job &job : jobs) {
          captured_.insert(job.pointers.begin(), job.pointers.end());
          writer_.share_out_memory(job);
          launch_each(job, stream);
        }
      });
      return;
    }
    if (*fault_word() != 0) {
      wait();
    }
    // The job before this one may still be using the arena.
    const auto identity = identity_of(stream);
    if (has_run_ && last_stream_ != identity) {
      mark_end();
      check(driver().wait_for_event(stream, finished_.get(), 0), "order two streams");
    }
    // A profiler can name only the kernels that are launched apart.
    is_apart = is_apart || jobs[0].prepares_weights || is_profiled();
    under_watch(jobs, stream, [&] {
      if (Handle graph = is_apart ? nullptr : graphs_.executable_for(jobs)) {
        check(driver().launch_graph(graph, stream), "launch a graph");
      } else {
        for (const Job &job : jobs) {
          launch_each(job, stream);
        }
      }
    });
    has_run_ = true;
    last_stream_ = identity;
    is_end_unmarked_ = true;
    // Marking it takes one launch's time again, and the default stream will still exist later.
    if (stream != nullptr || jobs.size() > 1 || jobs[0].commands.size() > 1 || jobs[0].step) {
      mark_end(stream);
    }
  }

  // With one launch there is no arena, so nothing orders these with other jobs.
  void run_together(std::span<const Job> jobs, Handle stream) {
    while (!jobs.empty()) {
      const Command &command = jobs.front().commands.front();
      const ProfiledRange range(command.label);
      launch_kernel(writer_.write(jobs, command), stream, writer_.uses_pdl());
    }
  }

  void wait() {
    finish();
    if (const int32_t fault = *fault_word(); fault != 0) {
      *fault_word() = 0;
      refuse_fault(fault);
    }
  }

  volatile int32_t *fault_word() const { return static_cast<int32_t *>(fault_word_.get()); }

  void retire(Block block, size_t bytes) {
    const auto first = captured_.lower_bound(block.get());
    // The default stream may not be touched while the caller captures another.
    if (first != captured_.upper_bound(block.get() + bytes) || is_end_unmarked_) {
      kept_blocks_.push_back(std::move(block));
    } else {
      finish();
    }
  }

 private:
  void mark_end(Handle stream = nullptr) {
    if (std::exchange(is_end_unmarked_, false)) {
      check(driver().record_event(finished_.get(), stream), "record an event");
    }
  }

  void finish() {
    mark_end();
    check(driver().synchronize_event(finished_.get()), "finish a call on the GPU");
  }

  // A kernel that starts early takes the weights to be there already.
  void launch_each(const Job &job, Handle stream) {
    if (job.transfer != nullptr) {
      job.transfer->run(stream);
    }
    for (const Command &command : job.commands) {
      if (job.skips(command)) {
        continue;
      }
      const ProfiledRange range(command.label);
      if (library_.takes(job, command)) {
        library_.run(job, command, stream);
      } else {
        launch_kernel(writer_.write(job, command), stream,
                      writer_.uses_pdl() && !job.prepares_weights);
      }
    }
  }

  Owned fault_word_ = create_mapped_word();
  // Marks the end of the last job. Unlike the caller's stream, it is sure to still exist.
  Owned finished_ = create_event();
  bool is_end_unmarked_ = false;
  bool has_run_ = false;
  std::optional<unsigned long long> last_stream_;
  NodeWriter writer_;
  CublasGemms library_;
  GraphCache graphs_{writer_, library_};
  // A graph that the caller captured may be replayed at any time, so what it points to must stay.
  std::set<void *> captured_;
  std::vector<Block> kept_blocks_;
};

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const DeviceMemory &memory, const Kernels &kernels)
      : memory_(memory), queue_(memory, kernels) {}

  void run(const Job &job, void *stream) override {
    if (std::ranges::all_of(job.commands, [&](const Command &each) { return job.skips(each); })) {
      return;
    }
    if (!holds_back_) {
      const Scope scope(memory_);
      queue_->run({&job, 1}, stream);
      return;
    }
    held_.add(job);
    stream_ = stream;
    if (held_.launches() >= most_launches_held && under_way_ == 0) {
      flush();
    }
  }

  void transfer(const TransportCall &transfer, void *stream) override {
    if (!holds_back_ || !transfer.transport->is_capturable()) {
      flush();
      transfer.run(stream);
      return;
    }
    held_.add({.commands = {}, .values = {}, .pointers = {}, .transfer = &transfer});
    stream_ = stream;
    under_way_ += transfer.collective ? 1 : -1;
    // What has started must end, even if the call fails.
    if (was_split_ && under_way_ == 0) {
      flush();
    }
  }

  // The steps of a loop, or NCCL's collectives and all between them, then start as one graph.
  void stand_by(const std::function<void()> &work) override {
    holds_back_ = true;
    try {
      work();
      flush();
    } catch (...) {
      held_.clear();
      under_way_ = 0;
      holds_back_ = false;
      throw;
    }
    holds_back_ = false;
  }

  void flush() override {
    if (!held_.jobs().empty()) {
      const Scope scope(memory_);
      const bool splits_collective = std::exchange(was_split_, under_way_ > 0) || under_way_ > 0;
      queue_->run(held_.jobs(), stream_, splits_collective);
      held_.clear();
    }
  }

  void run_together(std::span<const Job> jobs, void *stream) override {
    const Scope scope(memory_);
    queue_->run_together(jobs, stream);
  }

  void wait() override {
    const Scope scope(memory_);
    queue_->wait();
  }

  const volatile int32_t *fault_word() const override { return queue_->fault_word(); }

  void retire(Block block, size_t bytes) override {
    flush();
    const Scope scope(memory_);
    queue_->retire(std::move(block), bytes);
  }

  void settle(void *stream) override {
    const Scope scope(memory_);
    if (is_captured(stream)) {
      refuse(
          FRIT_INVALID_ARGUMENT, "a call waits for the GPU, and cannot be captured in a CUDA ",
          "graph, if the data decide a size or a branch, or if it is the first with collectives");
    }
    flush();
    queue_->wait();
  }

 private:
  // The GPU idles while the first of these are gathered.
  static constexpr size_t most_launches_held = 256;

  const DeviceMemory &memory_;
  InContext<Queue> queue_;
  bool holds_back_ = false;
  JobList held_;
  Handle stream_ = nullptr;  // of those that are held
  // A graph can hold a collective only with its wait.
  int under_way_ = 0;
  bool was_split_ = false;  // whether the last flush left one under way
};

class CudaDevice final : public Device {
 public:
  CudaDevice(const Program &program, int ordinal)
      : memory_(ordinal), kernels_(memory_, program, ordinal) {}

  const Memory &memory() const override { return memory_; }
  size_t state_alignment() const override { return block_alignment; }

  std::unique_ptr<Executor> create_executor(const frit_options & /*options*/) const override {
    return std::make_unique<CudaExecutor>(memory_, *kernels_);
  }

  std::unique_ptr<Transport> open_nccl(const frit_options &options) const override {
    return nccl_transport(memory_, options);
  }

 private:
  DeviceMemory memory_;
  InContext<Kernels> kernels_;
};

// How well code for an architecture such as "sm_80" suits a GPU: higher is better, and 0 is not at
// all. Code runs on later GPUs of its major version, but code with the suffix "a" on its own alone.
// PTX runs on any later GPU, and comes last because the driver has to compile it.
int suitability(std::string_view architecture, int capability) {
  int version = 0;
  std::from_chars(architecture.begin() + architecture.find('_') + 1, architecture.end(), version);
  if (is_ptx(architecture)) {
    return version <= capability ? version : 0;
  }
  if (architecture.ends_with('a')) {
    return version == capability ? capability + version + 1 : 0;
  }
  return version / 10 == capability / 10 && version <= capability ? capability + version : 0;
}

}  // namespace
}  // namespace cuda

const frit_image_variant &choose_variant(int ordinal) {
  const int capability = cuda::compute_capability(ordinal);
  const frit_image_variant *best = best_variant(
      [&](std::string_view architecture) { return cuda::suitability(architecture, capability); });
  if (best == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "the model was compiled for ", architecture_names(),
           ", but the GPU is sm_", capability, "; compile it with --arch sm_", capability);
  }
  return *best;
}

std::unique_ptr<Device> open_device(const Program &program, int ordinal) {
  return std::make_unique<cuda::CudaDevice>(program, ordinal);
}

}  // namespace frit::runtime
