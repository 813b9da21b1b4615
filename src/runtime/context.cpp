#include "runtime/context.h"

#include <algorithm>
#include <utility>

namespace frit::runtime {
namespace {

// Turns two threads in one context into an error, where it would be a wrong result.
class Turn {
 public:
  explicit Turn(std::atomic<bool> &busy) : busy_(busy) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      refuse(FRIT_INVALID_ARGUMENT, "the context is in use by another thread; create one for each");
    }
  }
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;
  ~Turn() { busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> &busy_;
};

const Specialization *specialization_for(const Entry &entry, const Values &values) {
  const auto holds = [&](const auto &size) { return values[size.first] == size.second; };
  for (const Specialization &specialization : entry.specializations) {
    if (std::ranges::all_of(specialization.sizes, holds)) {
      return &specialization;
    }
  }
  return nullptr;
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, const frit_options &options)
    : model_(std::move(model)),
      entropy_(*model_),
      executor_(model_->device().create_executor(options)),
      values_(model_->program().entries.size()) {}

void Context::run(const frit_call *call, std::span<std::byte> lent) {
  const Turn turn(busy_);
  const Entry &entry = check(call);
  const Sequence *sequence = &entry.sequence;
  Values *values = &values_[call->entry];
  if (const Specialization *special = specialization_for(entry, *values)) {
    sequence = &special->sequence;
    values = &specialized_values_[special];
    // With all its sizes fixed, nothing that it evaluates can change.
    if (values->empty() || special->sizes.size() < entry.symbols.size()) {
      evaluate(*sequence, {call->inputs, call->input_count}, *values);
    }
  }
  place(*sequence, *values, *call, lent);
  executor_->run({sequence->commands, *values, pointers_}, call->stream);
}

void Context::run(const MultiTensorCall &list) {
  const Turn turn(busy_);
  const Entry &entry = model_->program().entries.front();
  if (entry.sequence.commands.size() != 1) {
    refuse(FRIT_INVALID_ARGUMENT, "only an entry of one launch can be run for a list of calls");
  }
  int64_t length = 0;
  std::vector<frit_tensor> tensors;
  for (const auto *ports : {&entry.inputs, &entry.outputs}) {
    for (const Port &port : *ports) {
      tensors.push_back({.shape = &length, .rank = port.extents.empty() ? 0 : 1});
    }
  }
  const frit_call call{.input_count = static_cast<uint32_t>(entry.inputs.size()),
                       .inputs = tensors.data(),
                       .outputs = tensors.data() + entry.inputs.size()};

  std::vector<Values> values(list.count);
  std::vector<std::vector<void *>> pointers(list.count);
  std::vector<Job> jobs;
  void *const *address = list.addresses;
  for (uint32_t index = 0; index < list.count; ++index) {
    length = list.lengths[index];
    for (frit_tensor &tensor : tensors) {
      tensor.data = *address++;
    }
    bind_shapes(entry, call, values[index]);
    if (length > 0) {
      model_->resolve(entry.sequence, values[index], call, nullptr, pointers[index]);
      jobs.push_back({entry.sequence.commands, values[index], pointers[index]});
    }
  }
  executor_->run_together(jobs, list.stream);
}

void Context::bind(const frit_call *call) {
  const Entry &entry = check(call);
  place(entry.sequence, values_[call->entry], *call);
  bound_entry_ = call->entry;
}

const Entry &Context::check(const frit_call *call) {
  const Program &program = model_->program();
  const Entry &entry = checked_entry(program, call);
  Values &values = values_[call->entry];
  if (!shapes_are_bound(entry, *call, values)) {
    bind_shapes(entry, *call, values);
  }
  describe_outputs(entry, *call, values);
  model_->check_state(call->state);
  check_buffers(entry, *call, values, program.state_bytes);
  return entry;
}

void Context::place(const Sequence &sequence, const Values &values, const frit_call &call,
                    std::span<std::byte> lent) {
  const size_t bytes = values[sequence.arena_bytes];
  if (lent.empty() || lent.size() < bytes) {
    grow_arena(bytes);
    lent = {arena_.get(), arena_bytes_};
  }
  model_->resolve(sequence, values, call, lent.data(), pointers_);
  entropy_.stand_in(call.state, pointers_);
}

bool Context::describe(uint32_t launch, LaunchView &view) {
  const Program &program = model_->program();
  const Job job{program.entries[bound_entry_].sequence.commands, values_[bound_entry_], pointers_};
  if (launch >= job.commands.size()) {
    return false;
  }
  const Command &described = job.commands[launch];
  described_dimensions_.clear();
  for (const Expression symbol : described.launch().symbols) {
    described_dimensions_.push_back(job.values[symbol]);
  }
  view = {.symbol = program.kernels[described.launch().kernel].symbol.c_str(),
          .is_skipped = job.skips(described),
          .argument_count = static_cast<uint32_t>(described.argument_count),
          .dimension_count = static_cast<uint32_t>(described_dimensions_.size()),
          .arguments = job.pointers_of(described).data(),
          .dimensions = described_dimensions_.data()};
  return true;
}

void Context::run(std::span<const uint32_t> launches) {
  const Sequence &sequence = model_->program().entries[bound_entry_].sequence;
  std::vector<Command> &selection = selections_[{bound_entry_, {launches.begin(), launches.end()}}];
  while (selection.size() < launches.size()) {
    selection.push_back(sequence.commands.at(launches[selection.size()]));
    selection.back().after.reset();
  }
  executor_->run({selection, values_[bound_entry_], pointers_}, nullptr);
}

void Context::wait() {
  const Turn turn(busy_);
  executor_->wait();
}

void Context::grow_arena(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) {
    return;
  }
  // Some slack keeps a sequence that grows by a token a call from allocating on every call.
  bytes = std::max(bytes, arena_bytes_ + arena_bytes_ / 8);
  arena_bytes_ = 0;
  if (arena_) {
    executor_->retire(std::move(arena_));
  }
  arena_ = model_->device().memory().allocate(bytes);
  arena_bytes_ = bytes;
}

}  // namespace frit::runtime
