// The graph has no control flow. A branch is picked and a loop unrolled when the model compiles;
// where only a run can tell, all of it is computed, and a select picks the results.

#include "frontend/extents.h"
#include "frontend/onnx/nodes.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

Array as_condition(const Array &value) {
  if (value.type() != ElementType::boolean || element_count(value.shape()) != 1) {
    fail("a condition must be one boolean, but is {}", value.text());
  }
  return reshape(value, {});
}

std::optional<bool> truth_of(Scope &scope, const Array &condition) {
  const std::optional<Numbers> numbers = scope.numbers_of(condition);
  const auto constant = numbers ? std::get<Dim>(numbers->front()).constant() : std::nullopt;
  return constant ? std::optional(*constant != 0) : std::nullopt;
}

[[noreturn]] void fail_on_open_condition(Scope &scope, const Array &condition,
                                         const std::string &reason) {
  if (scope.numbers_of(condition)) {
    fail("{}, so its condition must be the same over the whole range of the dimensions", reason);
  }
  fail_on_unknown(reason + ", so its condition", condition);
}

Results selected(Scope &scope, const Array &condition, const Results &if_true,
                 const Results &if_false) {
  if (if_true.size() != if_false.size()) {
    fail("one branch has {} outputs, and the other {}", if_true.size(), if_false.size());
  }
  Results results;
  for (size_t index = 0; index < if_true.size(); ++index) {
    const Array &one = if_true[index];
    const Array &other = if_false[index];
    if (one.type() != other.type() || one.shape() != other.shape()) {
      fail_on_open_condition(scope, condition,
                             fmt::format("output {} is {} or {}", index, one.text(), other.text()));
    }
    results.push_back(select(condition, one, other));
  }
  return results;
}

Results import_if(Call &call) {
  Scope &scope = call.scope();
  const auto then_branch = call.required<Subgraph>("then_branch");
  const auto else_branch = call.required<Subgraph>("else_branch");
  const Array condition = as_condition(call.input(0));
  if (const std::optional<bool> truth = truth_of(scope, condition)) {
    return import_subgraph(scope, *truth ? *then_branch : *else_branch, {});
  }
  const auto branch = [&](const Body &body, const Array &is_taken) {
    try {
      return import_subgraph(scope, body, {}, is_taken);
    } catch (const Error &error) {
      // A branch need only make sense where it is taken.
      fail_on_open_condition(scope, condition,
                             fmt::format("a branch is refused ({})", error.what()));
    }
  };
  const Results if_true = branch(*then_branch, condition);
  return selected(scope, condition, if_true, branch(*else_branch, ~condition));
}

Results inputs_between(const Call &call, size_t begin, size_t end) {
  Results inputs;
  for (size_t index = begin; index < end; ++index) {
    inputs.push_back(call.input(index));
  }
  return inputs;
}

// The steps of a loop. Its body gives the values that it carries on, and then those it collects.
class Steps {
 public:
  Steps(Results initial, size_t outputs) : carried_(std::move(initial)) {
    if (outputs < carried_.size()) {
      fail("its body gives {} values, but must carry {} on", outputs, carried_.size());
    }
    collected_.resize(outputs - carried_.size());
  }

  const Results &carried() const { return carried_; }
  size_t collected_count() const { return collected_.size(); }

  void add(Results outputs) {
    for (size_t index = 0; index < collected_.size(); ++index) {
      collected_[index].push_back(outputs[carried_.size() + index]);
    }
    outputs.erase(outputs.begin() + std::ssize(carried_), outputs.end());
    carried_ = std::move(outputs);
  }

  Results results() const {
    Results results = carried_;
    for (const Results &values : collected_) {
      results.push_back(stacked(values, 0));
    }
    return results;
  }

  // The results of a loop that takes no step, of which only the body can tell the shapes.
  template <typename Step>
  Results results_of_none(const Step &step) const {
    Results results = carried_;
    const Results outputs = collected_.empty() ? Results() : step();
    for (size_t index = carried_.size(); index < outputs.size(); ++index) {
      const Array &value = outputs[index];
      results.push_back(value.builder().filled(value.type(), joined({{0}, value.shape()}), 0));
    }
    return results;
  }

 private:
  Results carried_;
  std::vector<Results> collected_;
};

std::optional<int64_t> trip_count_of(const Call &call) {
  if (!call.has_input(0)) {
    return std::nullopt;
  }
  const Dim count = call.known_dim(0);
  if (!count.constant()) {
    fail("its trip count must be fixed, but is {}: give that one size with --dim", count.text());
  }
  // Exporters write the greatest count for a loop that only its condition ends.
  return call.has_input(1) && !always_at_most(count, max_steps)
             ? std::nullopt
             : std::optional(unrolled_steps(count));
}

Results import_loop(Call &call) {
  Scope &scope = call.scope();
  Builder &builder = call.builder();
  const auto body = call.required<Subgraph>("body");
  if (body->outputs.empty()) {
    fail("its body gives no condition");
  }
  const std::optional<int64_t> trips = trip_count_of(call);
  const Array always = builder.filled(ElementType::boolean, {}, 1);
  Array goes_on = call.has_input(1) ? as_condition(call.input(1)) : always;
  Steps steps(inputs_between(call, 2, call.input_count()), body->outputs.size() - 1);
  const auto step = [&](int64_t index, const std::optional<Array> &is_taken) {
    Results inputs = {whole(builder, index), always};
    inputs.insert(inputs.end(), steps.carried().begin(), steps.carried().end());
    Results outputs = import_subgraph(scope, *body, inputs, is_taken);
    if (call.has_input(1)) {
      goes_on = is_taken ? *is_taken & as_condition(outputs[0]) : as_condition(outputs[0]);
    }
    outputs.erase(outputs.begin());
    return outputs;
  };

  int64_t index = 0;
  for (; (!trips || index < *trips) && truth_of(scope, goes_on) != false; ++index) {
    if (index == max_steps) {
      fail("it takes more than the {} steps that Frit unrolls", max_steps);
    }
    if (truth_of(scope, goes_on)) {
      steps.add(step(index, {}));
      continue;
    }
    const Array is_taken = goes_on;
    if (!trips || steps.collected_count() > 0) {
      fail_on_open_condition(scope, is_taken,
                             trips ? "its steps decide a shape"
                                   : fmt::format("it has no trip count of up to {}", max_steps));
    }
    steps.add(selected(scope, is_taken, step(index, is_taken), steps.carried()));
  }
  return index > 0 ? steps.results() : steps.results_of_none([&] { return step(0, ~always); });
}

// Each of `sequences` is scanned along its first axis.
Results scan_rows(Scope &scope, const Body &body, Steps steps, const Results &sequences) {
  const Dim length = sequences.front().extent(0);
  for (const Array &sequence : sequences) {
    if (sequence.extent(0) != length || !length.constant()) {
      fail("its sequences must have one fixed length, but are {} and {} long", length.text(),
           sequence.extent(0).text());
    }
  }
  const auto step = [&](int64_t index, const std::optional<Array> &is_taken = {}) {
    Results inputs = steps.carried();
    for (const Array &sequence : sequences) {
      inputs.push_back(take(sequence, Dim(index), 0));
    }
    return import_subgraph(scope, body, inputs, is_taken);
  };
  for (int64_t index = 0; index < unrolled_steps(length); ++index) {
    steps.add(step(index));
  }
  const Array never = scope.builder().filled(ElementType::boolean, {}, 0);
  return length != 0 ? steps.results() : steps.results_of_none([&] { return step(0, never); });
}

Axes one_each(Call &call, const std::string &name, size_t count) {
  const Axes values = call.find<Axes>(name).value_or(Axes(count, 0));
  if (values.size() != count) {
    fail("attribute '{}' needs {} values, but has {}", name, count, values.size());
  }
  return values;
}

// At opset 8, every input and output has a batch axis first.
Results scan_batch(Call &call, const Body &body, const Results &initial, const Results &sequences) {
  const Axes directions = one_each(call, "directions", sequences.size());
  const Dim batch = sequences.front().extent(0);
  if (call.has_input(0) || !batch.constant() || batch == 0) {
    fail("at opset 8, Frit needs it to have a fixed batch and no sequence_lens");
  }
  Steps rows({}, body.outputs.size());
  for (int64_t row = 0; row < unrolled_steps(batch); ++row) {
    Results states;
    for (const Array &state : initial) {
      states.push_back(take(state, Dim(row), 0));
    }
    Results lines;
    for (size_t index = 0; index < sequences.size(); ++index) {
      const Array line = take(sequences[index], Dim(row), 0);
      lines.push_back(directions[index] != 0 ? reversed(line, 0) : line);
    }
    rows.add(scan_rows(call.scope(), body, {states, body.outputs.size()}, lines));
  }
  return rows.results();
}

Results import_scan(Call &call) {
  const auto body = call.required<Subgraph>("body");
  const size_t first = call.opset() < 9 ? 1 : 0;
  const auto count = call.required<int64_t>("num_scan_inputs");
  if (count < 1 || first + count > call.input_count()) {
    fail("it cannot scan {} of its {} inputs", count, call.input_count());
  }
  const Results initial = inputs_between(call, first, call.input_count() - count);
  Results sequences = inputs_between(call, call.input_count() - count, call.input_count());
  if (call.opset() < 9) {
    return scan_batch(call, *body, initial, sequences);
  }
  const Steps steps(initial, body->outputs.size());
  const Axes input_axes = one_each(call, "scan_input_axes", count);
  const Axes input_directions = one_each(call, "scan_input_directions", count);
  const Axes output_axes = one_each(call, "scan_output_axes", steps.collected_count());
  const Axes output_directions = one_each(call, "scan_output_directions", steps.collected_count());
  for (size_t index = 0; index < sequences.size(); ++index) {
    const Array sequence = move_axis(sequences[index], input_axes[index], 0);
    sequences[index] = input_directions[index] != 0 ? reversed(sequence, 0) : sequence;
  }
  Results results = scan_rows(call.scope(), *body, steps, sequences);
  for (size_t index = 0; index < output_axes.size(); ++index) {
    Array &output = results[initial.size() + index];
    output = output_directions[index] != 0 ? reversed(output, 0) : output;
    output = move_axis(output, 0, output_axes[index]);
  }
  return results;
}

}  // namespace

Importers control_flow_importers() {
  return {
      {"If", 1, 1, import_if},
      {"Loop", 1, Importer::any_number, import_loop},
      {"Scan", 8, Importer::any_number, import_scan},
  };
}

}  // namespace frit::onnx
