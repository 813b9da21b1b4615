#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "runtime/program.h"
#include "runtime/shapes.h"
#include "runtime/support/failure.h"
#include "runtime/support/memory.h"
#include "runtime/transport.h"

// What a target provides. An artifact links one implementation: `cpu/` or `cuda/`.

namespace frit::runtime {

// Commands of one sequence, with all that varies between calls resolved.
struct Job {
  std::span<const Command> commands;
  const Values &values;
  std::span<void *> pointers;        // one for each argument of the sequence
  std::optional<int64_t> step = {};  // its number, if it is a step of a loop
  bool prepares_weights = false;
  const TransportCall *transfer = nullptr;  // in the place of commands, of a job that is held back

  bool skips(const Command &command) const { return values[command.elements] == 0; }
  std::span<void *> pointers_of(const Command &command) const {
    return pointers.subspan(command.first_argument, command.argument_count);
  }
};

// Runs jobs, one after another.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void run(const Job &job, void *stream) = 0;
  virtual void transfer(const TransportCall &transfer, void *stream) { transfer.run(stream); }
  // The jobs are of one and the same launch, and none waits for another.
  virtual void run_together(std::span<const Job> jobs, void *stream) {
    for (const Job &job : jobs) {
      run(job, stream);
    }
  }
  // Throws if a job met a fault that `run` did not report.
  virtual void wait() = 0;
  // Where such a fault shows, if there can be one.
  virtual const volatile int32_t *fault_word() const { return nullptr; }
  // Frees memory once no job can still use it.
  virtual void retire(Block block, size_t bytes) = 0;
  // Calls `work`, which runs many jobs on one stream. They may be held back until it returns, and
  // dropped if it throws.
  virtual void stand_by(const std::function<void()> &work) { work(); }
  // Queues the jobs that are held back, so that other work can follow them on their stream.
  virtual void flush() {}
  // As `wait`, in the middle of a call on this stream, so that the host can read what jobs wrote.
  virtual void settle(void * /*stream*/) {}
  // Says that jobs are about to write all of a new block.
  virtual void expect_writes(std::span<std::byte> /*block*/) {}
};

// The kernels of a program, ready to run. It is immutable, and outlives its executors.
class Device {
 public:
  virtual ~Device() = default;

  virtual const Memory &memory() const = 0;
  virtual size_t state_alignment() const = 0;
  virtual std::unique_ptr<Executor> create_executor(const frit_options &options) const = 0;
  virtual std::unique_ptr<Transport> open_nccl(const frit_options & /*options*/) const {
    refuse(FRIT_INVALID_ARGUMENT, "NCCL is for a CUDA artifact; give a `transport`");
  }
};

// The artifact's variant that suits a device best. Throws if the device can run none.
const frit_image_variant &choose_variant(int ordinal);
// `program` is that variant's, and must outlive the device.
std::unique_ptr<Device> open_device(const Program &program, int ordinal);

}  // namespace frit::runtime
