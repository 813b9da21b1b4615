#include "frontend/control_flow.h"

#include <algorithm>
#include <functional>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/onnx/nodes.h"
#include "frontend/onnx/ops/common.h"
#include "ir/limits.h"

namespace frit::onnx {
namespace {

Array as_condition(const Array &value) {
  if (value.type() != ElementType::boolean || element_count(value.shape()) != 1) {
    fail("a condition must be one boolean, but is {}", value.text());
  }
  return reshape(value, {});
}

std::optional<Dim> known_truth(Scope &scope, const Array &condition) {
  const std::optional<Numbers> numbers = scope.numbers_of(as_condition(condition));
  return numbers ? std::optional(std::get<Dim>(numbers->front())) : std::nullopt;
}

Dim truth_of(Scope &scope, const Array &condition) {
  const std::optional<Dim> known = known_truth(scope, condition);
  return known ? *known : size_from(condition, {}, stem_of_layer(scope.builder()) + "_holds");
}

Results import_if(Call &call) {
  Scope &scope = call.scope();
  const auto side = [&](const std::string &name) {
    return [&scope, body = call.required<Subgraph>(name)] {
      return import_subgraph(scope, *body, {});
    };
  };
  const Dim condition = truth_of(scope, call.input(0));
  try {
    return branch(call.builder(), condition, side("then_branch"), side("else_branch"));
  } catch (const Error &error) {
    // A branch need only make sense where it is taken.
    if (condition.constant() || depends_on_data(call.builder(), condition)) {
      throw;
    }
    fail("{}, so its condition must be the same over the whole range of the dimensions",
         error.what());
  }
}

Results inputs_between(const Call &call, size_t begin, size_t end) {
  Results inputs;
  for (size_t index = begin; index < end; ++index) {
    inputs.push_back(call.input(index));
  }
  return inputs;
}

// A body gives the values that it carries on, and then those that it collects.
StepResults split_results(const Results &outputs, size_t carried) {
  if (outputs.size() < carried) {
    fail("its body gives {} values, but must carry {} on", outputs.size(), carried);
  }
  const auto middle = outputs.begin() + static_cast<ptrdiff_t>(carried);
  return {{outputs.begin(), middle}, {middle, outputs.end()}};
}

// Steps that decide a shape are unrolled if the compiler can count them, so that it knows that
// shape.
class Loop {
 public:
  explicit Loop(Call &call)
      : call_(call),
        scope_(call.scope()),
        body_(call.required<Subgraph>("body")),
        initial_(inputs_between(call, 2, call.input_count())),
        count_(trip_count()),
        goes_on_(call.has_input(1) ? truth_of(scope_, call.input(1)) : 1) {
    if (body_->outputs.empty()) {
      fail("its body gives no condition");
    }
  }

  Results import() {
    if (std::optional<Results> results = unrolled(/*must_be_known=*/true)) {
      return *results;
    }
    Builder &builder = call_.builder();
    const Mark start(builder);
    Results results;
    try {
      results = loop(builder, initial_, count_, std::bind_front(&Loop::step, this), goes_on_);
    } catch (const Error &) {
      if (std::optional<Results> steps = unrolled(/*must_be_known=*/false)) {
        return *steps;
      }
      throw;
    }
    const Mark end(builder);
    const auto has_new_size = [&](const Array &result) {
      return names_any(element_count(result.shape()), builder.notes().definers, start.nodes);
    };
    if (std::ranges::any_of(results, has_new_size)) {
      if (std::optional<Results> steps = unrolled(/*must_be_known=*/false)) {
        abandon(builder, start, end);
        return *steps;
      }
    }
    return results;
  }

 private:
  // Exporters write the greatest count for a loop that only its condition ends.
  std::optional<Dim> trip_count() const {
    if (!call_.has_input(0)) {
      return std::nullopt;
    }
    const std::vector<Call::Size> sizes = call_.sizes(0);
    if (sizes.size() != 1) {
      fail("its trip count must be one number, but is {}", call_.input(0).text());
    }
    constexpr auto most = static_cast<int>(limits::tensor_elements);
    if (const auto *unknown = std::get_if<Array>(&sizes.front())) {
      return size_from(clamped(*unknown, 0, most));
    }
    const Dim &count = std::get<Dim>(sizes.front());
    return count.range().min >= most ? std::nullopt : std::optional(max(count, 0));
  }

  StepResults step(const Dim &index, const Arrays &carried) const {
    Builder &builder = call_.builder();
    Results inputs = {whole(builder, index), builder.filled(ElementType::boolean, {}, 1)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Results outputs = import_subgraph(scope_, *body_, inputs);
    StepResults results = split_results({outputs.begin() + 1, outputs.end()}, carried.size());
    results.goes_on = call_.has_input(1) ? truth_of(scope_, outputs.front()) : 1;
    return results;
  }

  bool are_known(const Arrays &arrays) const {
    return std::ranges::all_of(arrays, [&](const Array &x) {
      return scope_.translation().known.of(x.value()).has_value();
    });
  }

  std::optional<Results> take_steps(bool must_be_known) const {
    Results carried = initial_;
    std::vector<Arrays> rows;
    int64_t index = 0;
    for (Dim goes_on = goes_on_; goes_on != 0 && count_ != Dim(index); ++index) {
      if (goes_on != 1 || index == max_steps || (must_be_known && !are_known(carried))) {
        return std::nullopt;
      }
      const StepResults results = step(index, carried);
      if (must_be_known && !(are_known(results.carried) && are_known(results.rows))) {
        return std::nullopt;
      }
      carried = results.carried;
      goes_on = results.goes_on;
      rows.resize(results.rows.size());
      for (size_t row = 0; row < rows.size(); ++row) {
        rows[row].push_back(results.rows[row]);
      }
    }
    for (const Arrays &parts : rows) {
      carried.push_back(stacked(parts, 0));
    }
    // Only its body can tell the shapes of a loop that takes no step.
    return index > 0 ? std::optional(carried) : std::nullopt;
  }

  std::optional<Results> unrolled(bool must_be_known) const {
    Translation &translation = scope_.translation();
    if ((count_ && !count_->constant()) || translation.abandoned_nodes > max_expanded_nodes) {
      return std::nullopt;
    }
    const Mark start(call_.builder());
    const int64_t expanded = translation.expanded_nodes;
    std::optional<Results> results;
    try {
      results = take_steps(must_be_known);
    } catch (const Error &) {
      results.reset();
    }
    if (!results) {
      abandon(call_.builder(), start, Mark(call_.builder()));
      translation.abandoned_nodes += std::exchange(translation.expanded_nodes, expanded) - expanded;
    }
    return results;
  }

  Call &call_;
  Scope &scope_;
  Subgraph body_;
  Results initial_;
  std::optional<Dim> count_;
  Dim goes_on_;
};

Results import_loop(Call &call) {
  return Loop(call).import();
}

// Each of `sequences` is scanned along its first axis.
Results scan_rows(Scope &scope, const Body &body, const Results &initial,
                  const Results &sequences) {
  const Dim length = sequences.front().extent(0);
  for (const Array &sequence : sequences) {
    if (!take_as_equal(scope.builder(), sequence.extent(0), length)) {
      fail("its sequences must have one length, but are {} and {} long", length.text(),
           sequence.extent(0).text());
    }
  }
  return loop(scope.builder(), initial, length, [&](const Dim &step, Results inputs) {
    for (const Array &sequence : sequences) {
      inputs.push_back(at_step(sequence, step));
    }
    return split_results(import_subgraph(scope, body, inputs), initial.size());
  });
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
  if (call.has_input(0)) {
    fail("at opset 8, Frit needs it to have no sequence_lens");
  }
  const auto scan_row = [&](const Dim &row, const Arrays & /*carried*/) -> StepResults {
    Results states;
    for (const Array &state : initial) {
      states.push_back(at_step(state, row));
    }
    Results lines;
    for (size_t index = 0; index < sequences.size(); ++index) {
      const Array line = at_step(sequences[index], row);
      lines.push_back(directions[index] != 0 ? reversed(line, 0) : line);
    }
    return {.rows = scan_rows(call.scope(), body, states, lines)};
  };
  return loop(call.builder(), {}, sequences.front().extent(0), scan_row);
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
  const Axes input_axes = one_each(call, "scan_input_axes", count);
  const Axes input_directions = one_each(call, "scan_input_directions", count);
  for (size_t index = 0; index < sequences.size(); ++index) {
    const Array sequence = move_axis(sequences[index], input_axes[index], 0);
    sequences[index] = input_directions[index] != 0 ? reversed(sequence, 0) : sequence;
  }
  Results results = scan_rows(call.scope(), *body, initial, sequences);
  const size_t collected = results.size() - initial.size();
  const Axes output_axes = one_each(call, "scan_output_axes", collected);
  const Axes output_directions = one_each(call, "scan_output_directions", collected);
  for (size_t index = 0; index < collected; ++index) {
    Array &output = results[initial.size() + index];
    output = output_directions[index] != 0 ? reversed(output, 0) : output;
    output = move_axis(output, 0, output_axes[index]);
  }
  return results;
}

// Frit has no optionals, but these take plain tensors too.
Results import_has_element(Call &call) {
  return {call.builder().filled(ElementType::boolean, {}, call.has_input(0) ? 1 : 0)};
}

Results import_get_element(Call &call) {
  return {call.input(0)};
}

}  // namespace

Importers control_flow_importers() {
  return {
      {"If", 1, 1, import_if},
      {"Loop", 1, Importer::any_number, import_loop},
      {"OptionalGetElement", 18, 1, import_get_element},
      {"OptionalHasElement", 18, 1, import_has_element},
      {"Scan", 8, Importer::any_number, import_scan},
  };
}

}  // namespace frit::onnx
