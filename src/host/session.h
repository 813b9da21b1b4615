#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "frit/runtime.h"
#include "host/library.h"
#include "runtime/backend.h"
#include "runtime/support/memory.h"

// The C interface as C++ objects. Each refusal is a runtime::Failure.

namespace frit::host {

// Bytes of this value make every float a NaN, and every integer and boolean unlikely.
constexpr unsigned char poison = 0xFF;

std::unique_ptr<runtime::Memory> memory_of(bool is_cuda, int device = 0);

// What `LoadedModel::save` wrote, and the GPU that it is to go to.
struct Snapshot {
  std::span<const std::byte> bytes;
  int device = 0;
};

class LoadedModel {
 public:
  LoadedModel(Library library, bool is_cuda, const frit_weights &weights);
  LoadedModel(Library library, bool is_cuda, const frit_weight_tensors &weights);
  // With the library that it was saved with.
  LoadedModel(Library library, bool is_cuda, const Snapshot &snapshot);

  size_t snapshot_bytes() const;
  void save(std::byte *snapshot) const;

  const Library &library() const { return library_; }
  const frit_api &api() const { return library_.api(); }
  const frit_model *get() const { return model_.get(); }
  // Where the artifact's tensors and state must be.
  const runtime::Memory &memory() const { return *memory_; }
  int device() const { return device_; }

 private:
  template <typename Load, typename Weights>
  void load(Load function, bool is_cuda, const Weights &weights);

  Library library_;
  std::unique_ptr<frit_model, void (*)(frit_model *)> model_{nullptr, api().unload};
  std::unique_ptr<runtime::Memory> memory_;
  int device_ = 0;
};

// On a CPU, as in frit_options.
struct Threads {
  int count = 0;  // 0 is as many as the call before had
  bool from_openmp = false;
};

struct Call {
  uint32_t entry = 0;
  std::span<const frit_tensor> inputs;
  std::span<frit_tensor> outputs;
  void *stream = nullptr;
  Threads threads;
  std::span<std::byte> arena;              // if the caller lends one
  const volatile int32_t *stop = nullptr;  // only for an entry with control flow
};

// What the type and shape of a tensor come to.
uint64_t bytes_in(const frit_tensor &tensor);

// A context and a state. Threads that share one take turns.
class Session {
 public:
  explicit Session(std::shared_ptr<const LoadedModel> model);

  const LoadedModel &model() const { return *model_; }
  const runtime::Memory &memory() const { return model_->memory(); }

  void infer_shapes(const Call &call) const;
  uint64_t arena_bytes(const Call &call) const;
  // The tensors are in `memory()`.
  void run(const Call &call);
  // The tensors are in the host's memory, whatever the target, and are ready when this returns.
  void run_on_host(const Call &call);
  void run(const runtime::MultiTensorCall &list, Threads threads);
  void wait();
  // It is not 0 once `wait` has a fault to report, and lives as long as the session. Null on a CPU,
  // and for an artifact that cannot say.
  const volatile int32_t *fault_word() const;

  // The transport must outlive the session.
  void connect(int rank, int ranks, const frit_transport *transport, bool ranks_agree);
  void reset();
  void seed(uint64_t seed);
  size_t state_bytes() const { return state_bytes_; }
  // The bytes are in the host's memory.
  void save_state(std::byte *state);
  void restore_state(std::span<const std::byte> state);
  // The same model, with a context and a copy of the state of its own.
  std::unique_ptr<Session> fork();

 private:
  friend class Probe;

  struct Copy {
    runtime::Block block;
    uint64_t bytes = 0;
  };

  void create_context(Threads threads);
  void use_threads(Threads threads);
  frit_call complete(const Call &call) const;
  // The same tensors, with their data in blocks of `memory()` from `copies_[first]` on.
  std::vector<frit_tensor> stage(std::span<const frit_tensor> tensors, size_t first);

  // The context waits for its calls when it is destroyed, so it comes after what they use.
  std::shared_ptr<const LoadedModel> model_;
  uint64_t state_bytes_;
  runtime::Block state_;
  std::vector<Copy> copies_;
  std::unique_ptr<frit_context, void (*)(frit_context *)> context_;
  frit_options options_ = {.size = sizeof(frit_options)};
  std::recursive_mutex mutex_;
};

}  // namespace frit::host
