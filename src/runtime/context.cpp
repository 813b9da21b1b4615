#include "runtime/context.h"

#include <algorithm>
#include <utility>

#include "runtime/control_flow.h"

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
      workspace_(*model_, options),
      values_(model_->program().entries.size()) {}

template <typename Body>
void Context::lead_up(const Entry &entry, const Body &body, const frit_call &call, Values &values,
                      std::span<std::byte> lent, const volatile int32_t *stop,
                      bool shares_variables) {
  if (!body.flow.sequences.empty()) {
    const std::span slots(body.flow.slots);
    workspace_.assign_variables(slots.size(), shares_variables ? slots : slots.first(0));
    FlowRun flow(entry, body.flow, call, model_->device().memory(), workspace_, flow_values_);
    evaluate_bound(entry, body.sequence, call, flow.run(lent, stop), values);
  }
  describe_outputs(body.outputs, call, values);
  check_outputs(body.outputs, entry, call, values_[call.entry], values,
                model_->program().state_bytes);
}

void Context::run(const frit_call *call, std::span<std::byte> lent, const volatile int32_t *stop) {
  const Turn turn(busy_);
  const Entry &entry = check(call);
  workspace_.compare_ranks(call->stream);
  if (entry.flow.sequences.empty()) {
    run(entry, *call, lent, stop);
  } else {
    workspace_.executor().stand_by([&] { run(entry, *call, lent, stop); });
  }
}

void Context::run(const Entry &entry, const frit_call &call, std::span<std::byte> lent,
                  const volatile int32_t *stop) {
  const Sequence *sequence = &entry.sequence;
  Values *values = &values_[call.entry];
  if (const Specialization *special = specialization_for(entry, *values)) {
    sequence = &special->sequence;
    values = &specialized_values_[special];
    // With all its sizes fixed, nothing that it evaluates can change.
    if (values->empty() || special->sizes.size() < entry.symbols.size()) {
      evaluate(*sequence, {call.inputs, call.input_count}, *values);
    }
    lead_up(entry, *special, call, *values, lent, stop);
  } else {
    lead_up(entry, entry, call, *values, lent, stop);
  }
  workspace_.executor().run(
      {sequence->commands, *values, workspace_.place(*sequence, *values, call, lent)}, call.stream);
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
      model_->resolve(entry.sequence, values[index], call, {}, pointers[index]);
      jobs.push_back({entry.sequence.commands, values[index], pointers[index]});
    }
  }
  workspace_.executor().run_together(jobs, list.stream);
}

const Entry &Context::check(const frit_call *call) {
  const Entry &entry = checked_entry(model_->program(), call);
  Values &values = values_[call->entry];
  if (!shapes_are_bound(entry, *call, values)) {
    bind_shapes(entry, *call, values);
  }
  model_->check_state(call->state);
  check_inputs(entry, *call, values);
  return entry;
}

void Context::bind(const frit_call *call) {
  const Entry &entry = check(call);
  Values &last = values_[call->entry];
  lead_up(entry, entry, *call, last, {}, nullptr, /*shares_variables=*/false);
  // After this, all memory is large enough to stay where it is.
  workspace_.place(entry.sequence, last, *call);
  bound_.clear();
  for (size_t position = 0; position < entry.flow.sequences.size(); ++position) {
    bound_.push_back({&entry.flow.sequences[position], flow_values_[position]});
  }
  bound_.push_back({&entry.sequence, last});
  for (auto &[sequence, values, pointers] : bound_) {
    if (!values.empty()) {
      const std::span<void *> placed = workspace_.place(*sequence, values, *call);
      pointers.assign(placed.begin(), placed.end());
    }
  }
}

Context::Bound *Context::sequence_with(uint32_t &launch) {
  for (Bound &bound : bound_) {
    if (launch < bound.sequence->commands.size()) {
      return &bound;
    }
    launch -= bound.sequence->commands.size();
  }
  return nullptr;
}

bool Context::describe(uint32_t launch, LaunchView &view) {
  Bound *bound = sequence_with(launch);
  if (bound == nullptr) {
    return false;
  }
  const Job job{bound->sequence->commands, bound->values, bound->pointers};
  const Command &described = job.commands[launch];
  view = {.symbol = model_->program().kernels[described.launch().kernel].symbol.c_str(),
          .is_skipped = job.values.empty() || job.skips(described)};
  if (!view.is_skipped) {
    described_dimensions_.clear();
    for (const Expression symbol : described.launch().symbols) {
      described_dimensions_.push_back(job.values[symbol]);
    }
    view.argument_count = static_cast<uint32_t>(described.argument_count);
    view.dimension_count = static_cast<uint32_t>(described_dimensions_.size());
    view.arguments = job.pointers_of(described).data();
    view.dimensions = described_dimensions_.data();
  }
  return true;
}

void Context::run(std::span<const uint32_t> launches) {
  std::vector<std::pair<Bound *, std::vector<uint32_t>>> jobs;
  for (uint32_t launch : launches) {
    Bound *bound = sequence_with(launch);
    if (bound == nullptr) {
      refuse(FRIT_INVALID_ARGUMENT, "the call has no such launch");
    }
    if (jobs.empty() || jobs.back().first != bound) {
      jobs.emplace_back().first = bound;
    }
    jobs.back().second.push_back(launch);
  }
  for (const auto &[bound, positions] : jobs) {
    std::vector<Command> &selection = selections_[{bound->sequence, positions}];
    while (selection.size() < positions.size()) {
      selection.push_back(bound->sequence->commands[positions[selection.size()]]);
      selection.back().after.reset();
    }
    workspace_.executor().run({selection, bound->values, bound->pointers}, nullptr);
  }
}

void Context::wait() {
  const Turn turn(busy_);
  workspace_.wait();
}

}  // namespace frit::runtime
