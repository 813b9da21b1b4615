#include "runtime/device.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "runtime/cpu/step_pace.h"
#include "runtime/cpu/team.h"
#include "runtime/faults.h"
#include "runtime/support/host_memory.h"
#include "runtime/support/processor.h"
#include "runtime/variants.h"

namespace frit::runtime {
namespace {

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const std::vector<Kernel> &kernels, const frit_options &options)
      : kernels_(kernels), team_(options) {}
  // Calls may never need the threads that prepared the weights.
  ~CpuExecutor() override {
    if (is_loading_) {
      cpu::ThreadPool::end_idle_pools();
    }
  }

  void run(const Job &job, void * /*stream*/) override {
    if (!job.step) {
      call_all(job, {});
      return;
    }
    cpu::StepPace &pace = paces_[job.commands.data()];
    pace.take_step([&](bool is_alone) {
      // A kernel starts with the weights that it read last, since those are still in the cache.
      call_all(job, {.is_backward = *job.step % 2 == 1, .is_alone = is_alone});
    });
  }

  void wait() override {}
  void retire(Block /*block*/, size_t /*bytes*/) override {}
  void stand_by(const std::function<void()> &work) override { team_.lead(work); }

  // Threads that first meet a huge page together each clear one, and all but one are thrown away.
  void expect_writes(std::span<std::byte> block) override {
    const auto touch = [](void * /*team*/, int page, uint8_t *start) {
      start[page * huge_page_bytes] = 0;
      return 0;
    };
    is_loading_ = true;
    team_.lead([&] {
      team_.run_tasks(touch, 0, static_cast<int>(block.size() / huge_page_bytes),
                      reinterpret_cast<uint8_t *>(block.data()));
    });
  }

 private:
  void call_all(const Job &job, cpu::Team::Manner manner) {
    team_.lead([&] {
      for (const Command &command : job.commands) {
        if (!job.skips(command)) {
          call(job, command, manner);
        }
      }
    });
  }

  void call(const Job &job, const Command &command, cpu::Team::Manner manner) {
    void *user_context = &team_;
    int32_t fault = 0;
    int32_t *fault_word = &fault;
    const Launch &launch = command.launch();
    const auto buffers = job.pointers_of(command);
    arguments_.resize(std::max(arguments_.size(), buffers.size() + launch.symbols.size() + 2));
    symbols_.resize(std::max(symbols_.size(), launch.symbols.size()));
    void **next = arguments_.data();
    *next++ = static_cast<void *>(&user_context);
    for (void *buffer : buffers) {
      *next++ = buffer;
    }
    int32_t *symbol = symbols_.data();
    for (const Expression expression : launch.symbols) {
      *symbol = static_cast<int32_t>(job.values[expression]);
      *next++ = symbol++;
    }
    *next = static_cast<void *>(&fault_word);

    const auto kernel = reinterpret_cast<cpu::Team::Kernel>(kernels_[launch.kernel].code);
    if (team_.call(kernel, arguments_.data(), manner) != 0) {
      refuse(FRIT_OUT_OF_MEMORY, "out of memory: cannot allocate a kernel's temporary buffers");
    }
    if (fault != 0) {
      refuse_fault(fault);
    }
  }

  const std::vector<Kernel> &kernels_;
  cpu::Team team_;
  bool is_loading_ = false;
  std::map<const Command *, cpu::StepPace> paces_;  // by the first command of each sequence
  std::vector<int32_t> symbols_;
  std::vector<void *> arguments_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Program &program) : kernels_(program.kernels) {}

  const Memory &memory() const override { return memory_; }
  size_t state_alignment() const override { return alignof(int64_t); }

  std::unique_ptr<Executor> create_executor(const frit_options &options) const override {
    return std::make_unique<CpuExecutor>(kernels_, options);
  }

 private:
  const std::vector<Kernel> &kernels_;
  HostMemory memory_;
};

}  // namespace

const frit_image_variant &choose_variant(int ordinal) {
  if (ordinal != 0) {
    refuse(FRIT_INVALID_ARGUMENT, "`device` must be 0 for a CPU artifact, but is ", ordinal);
  }
  const frit_image_variant *best = best_variant([](std::string_view architecture) {
    int score = architecture == "avx512" ? 3 : 1;
    if (architecture.starts_with("avx512_")) {
      score = prefers_for_bf16(architecture) ? 4 : 2;
    }
    return processor_runs(architecture) ? score : 0;
  });
  if (best == nullptr) {
    refuse(FRIT_UNSUPPORTED_DEVICE, "the model was compiled for ", architecture_names(),
           ", which this processor lacks",
           processor_runs("avx2") ? "; compile it with --arch avx2" : "");
  }
  return *best;
}

std::unique_ptr<Device> open_device(const Program &program, int /*ordinal*/) {
  return std::make_unique<CpuDevice>(program);
}

}  // namespace frit::runtime
