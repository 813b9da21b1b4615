#include "host/session.h"

#include <utility>

#include "host/checked.h"
#include "runtime/faults.h"
#include "runtime/snapshot.h"
#include "runtime/support/cuda_memory.h"
#include "runtime/support/host_memory.h"
#include "schema/types.h"

namespace frit::host {
namespace {

const runtime::SnapshotTable &snapshots_of(const Library &library) {
  return library.table<runtime::SnapshotTable>(
      runtime::snapshot_version, ", so its model cannot be pickled; compile the model again");
}

const runtime::BackendTable &backend_of(const LoadedModel &model) {
  return model.library().table<runtime::BackendTable>(runtime::backend_version);
}

}  // namespace

std::unique_ptr<runtime::Memory> memory_of(bool is_cuda, int device) {
  if (is_cuda) {
    return std::make_unique<runtime::cuda::DeviceMemory>(device);
  }
  return std::make_unique<runtime::HostMemory>();
}

template <typename Load, typename Weights>
void LoadedModel::load(Load function, bool is_cuda, const Weights &weights) {
  frit_model *model = nullptr;
  checked(function, &weights, &model);
  model_.reset(model);
  memory_ = memory_of(is_cuda, weights.device);
  device_ = weights.device;
}

LoadedModel::LoadedModel(Library library, bool is_cuda, const frit_weights &weights)
    : library_(std::move(library)) {
  load(api().load, is_cuda, weights);
}

LoadedModel::LoadedModel(Library library, bool is_cuda, const frit_weight_tensors &weights)
    : library_(std::move(library)) {
  load(api().load_tensors, is_cuda, weights);
}

LoadedModel::LoadedModel(Library library, bool is_cuda, const Snapshot &snapshot)
    : library_(std::move(library)) {
  const frit_weights source{.size = sizeof source,
                            .device = snapshot.device,
                            .data = snapshot.bytes.data(),
                            .bytes = snapshot.bytes.size()};
  load(snapshots_of(library_).load, is_cuda, source);
}

size_t LoadedModel::snapshot_bytes() const {
  uint64_t bytes = 0;
  checked(snapshots_of(library_).measure, get(), &bytes);
  return bytes;
}

void LoadedModel::save(std::byte *snapshot) const {
  checked(snapshots_of(library_).save, get(), snapshot);
}

uint64_t bytes_in(const frit_tensor &tensor) {
  const auto type = type_with(&TypeInfo::code, tensor.type);
  uint64_t bytes = type ? bytes_of(*type) : 0;
  for (const int64_t extent : std::span(tensor.shape, tensor.rank)) {
    bytes *= extent;
  }
  return bytes;
}

Session::Session(std::shared_ptr<const LoadedModel> model)
    : model_(std::move(model)),
      state_bytes_(model_->api().state_bytes(model_->get())),
      state_(memory().allocate(state_bytes_)),
      context_(nullptr, model_->api().destroy_context) {
  create_context({});
  reset();
}

void Session::create_context(Threads threads) {
  frit_options options = options_;
  options.threads = threads.count;
  options.openmp = threads.from_openmp ? 1 : 0;
  frit_context *context = nullptr;
  checked(model_->api().create_context, model_->get(), &options, &context);
  context_.reset(context);
  options_ = options;
}

void Session::connect(int rank, int ranks, const frit_transport *transport, bool ranks_agree) {
  const std::scoped_lock lock(mutex_);
  options_.rank = rank;
  options_.ranks = ranks;
  options_.transport = transport;
  options_.ranks_agree = ranks_agree ? 1 : 0;
  create_context({options_.threads, options_.openmp != 0});
}

frit_call Session::complete(const Call &call) const {
  return {.size = sizeof(frit_call),
          .entry = call.entry,
          .input_count = static_cast<uint32_t>(call.inputs.size()),
          .output_count = static_cast<uint32_t>(call.outputs.size()),
          .inputs = call.inputs.data(),
          .outputs = call.outputs.data(),
          .state = state_.get(),
          .stream = call.stream};
}

void Session::infer_shapes(const Call &call) const {
  frit_call completed = complete(call);
  checked(model_->api().infer_shapes, model_->get(), &completed);
}

uint64_t Session::arena_bytes(const Call &call) const {
  const frit_call completed = complete(call);
  uint64_t bytes = 0;
  checked(backend_of(*model_).measure_arena, model_->get(), &completed, &bytes);
  return bytes;
}

void Session::use_threads(Threads threads) {
  threads.count = threads.count == 0 ? options_.threads : threads.count;
  const bool differ =
      threads.count != options_.threads || threads.from_openmp != (options_.openmp != 0);
  if (differ && memory().is_host()) {
    create_context(threads);
  }
}

void Session::run(const runtime::MultiTensorCall &list, Threads threads) {
  const std::scoped_lock lock(mutex_);
  use_threads(threads);
  checked(backend_of(*model_).run, context_.get(), &list);
}

void Session::run(const Call &call) {
  const std::scoped_lock lock(mutex_);
  use_threads(call.threads);
  const frit_call completed = complete(call);
  if (call.stop != nullptr) {
    checked(model_->api().run_until, context_.get(), &completed, call.stop);
  } else if (call.arena.empty()) {
    checked(model_->api().run, context_.get(), &completed);
  } else {
    checked(backend_of(*model_).run_in, context_.get(), &completed, call.arena.data(),
            call.arena.size());
  }
  // A new context of one rank's must not compare again, for the others will not.
  options_.ranks_agree = 1;
}

std::vector<frit_tensor> Session::stage(std::span<const frit_tensor> tensors, size_t first) {
  copies_.resize(std::max(copies_.size(), first + tensors.size()));
  std::vector<frit_tensor> staged(tensors.begin(), tensors.end());
  for (size_t index = 0; index < staged.size(); ++index) {
    Copy &copy = copies_[first + index];
    if (copy.bytes < staged[index].capacity) {
      copy = {};
      copy = {memory().allocate(staged[index].capacity), staged[index].capacity};
    }
    staged[index].data = copy.block.get();
  }
  return staged;
}

void Session::run_on_host(const Call &call) {
  const std::scoped_lock lock(mutex_);
  if (memory().is_host()) {
    run(call);
    return;
  }
  const std::vector<frit_tensor> inputs = stage(call.inputs, 0);
  std::vector<frit_tensor> outputs = stage(call.outputs, inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    memory().upload(inputs[index].data, call.inputs[index].data, inputs[index].capacity);
  }
  // The blocks are reused, so an element that a kernel missed would pass for an earlier result.
  for (const frit_tensor &output : outputs) {
    memory().fill(output.data, poison, output.capacity, nullptr);
  }
  run({.entry = call.entry, .inputs = inputs, .outputs = outputs, .stop = call.stop});
  wait();
  for (size_t index = 0; index < outputs.size(); ++index) {
    memory().download(call.outputs[index].data, outputs[index].data, bytes_in(outputs[index]));
  }
}

void Session::wait() {
  const std::scoped_lock lock(mutex_);
  checked(model_->api().wait, context_.get());
}

const volatile int32_t *Session::fault_word() const {
  const auto *table = model_->library().find_table<runtime::FaultTable>(runtime::fault_version);
  return table == nullptr ? nullptr : table->word_of(context_.get());
}

void Session::reset() {
  const std::scoped_lock lock(mutex_);
  wait();
  checked(model_->api().reset_state, model_->get(), state_.get(), nullptr);
  memory().synchronize(nullptr);
}

void Session::seed(uint64_t seed) {
  if (!model_->library().takes_seeds()) {
    runtime::refuse(FRIT_INVALID_ARGUMENT, "an earlier release of Frit made this artifact, which ",
                    "takes no seed; compile the model again");
  }
  const std::scoped_lock lock(mutex_);
  wait();
  checked(model_->api().seed_state, model_->get(), state_.get(), seed, nullptr);
  memory().synchronize(nullptr);
}

void Session::save_state(std::byte *state) {
  const std::scoped_lock lock(mutex_);
  wait();
  memory().download(state, state_.get(), state_bytes_);
}

void Session::restore_state(std::span<const std::byte> state) {
  if (state.size() != state_bytes_) {
    runtime::refuse(FRIT_INVALID_ARGUMENT, "the saved state is not one of this model's");
  }
  const std::scoped_lock lock(mutex_);
  wait();
  memory().upload(state_.get(), state.data(), state_bytes_);
}

std::unique_ptr<Session> Session::fork() {
  const std::scoped_lock lock(mutex_);
  wait();
  auto other = std::make_unique<Session>(model_);
  memory().copy(other->state_.get(), state_.get(), state_bytes_, nullptr);
  memory().synchronize(nullptr);
  return other;
}

}  // namespace frit::host
