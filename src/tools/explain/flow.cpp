#include "explain/flow.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "ir/error.h"
#include "ir/text.h"
#include "schema/evaluate.h"
#include "schema/program_json.h"

namespace frit::tools {
namespace {

using runtime::Argument;

constexpr size_t longest_run = 256;

// A file is not trusted as the program in a library is.
void check_positions(const runtime::Sequence &sequence) {
  bool holds = true;
  for (size_t position = 0; position < sequence.steps.size(); ++position) {
    const auto [kind, left, right] = sequence.steps[position];
    holds &= kind <= runtime::Step::Kind::extent || std::max<size_t>(left, right) < position;
  }
  const size_t count = sequence.arguments.size();
  for (const runtime::Command &command : sequence.commands) {
    holds &=
        command.first_argument <= count && command.argument_count <= count - command.first_argument;
  }
  if (!holds) {
    fail("plan.json is damaged: its program refers to what it lacks");
  }
}

class Tracer {
 public:
  Tracer(Flow &flow, std::vector<int64_t> values) : flow_(flow), values_(std::move(values)) {}

  void add(const Graph &kernel, std::span<const Argument> arguments, const Target &target) {
    flow_.steps.push_back({work_of(kernel, flow_.dims, target)});
    const size_t inputs = kernel.nodes_of(Op::input).size();
    if (arguments.size() != inputs + kernel.outputs.size()) {
      fail("plan.json is damaged: a command does not fit its kernel");
    }
    for (size_t index = 0; index < inputs; ++index) {
      read(arguments[index]);
    }
    for (size_t index = 0; index < kernel.outputs.size(); ++index) {
      write(arguments[inputs + index], kernel[kernel.outputs[index].value].type);
    }
  }

 private:
  using Place = std::tuple<Space, size_t, int64_t>;  // a space, an index and an offset

  struct Written {
    size_t launch = 0;
    std::optional<size_t> stay;
  };

  Place place_of(const Argument &argument) const {
    return {argument.space, argument.index, values_.at(argument.offset)};
  }

  void read(const Argument &argument) {
    if (const auto found = written_.find(place_of(argument)); found != written_.end()) {
      flow_.steps.back().sources.insert(found->second.launch);
      if (const std::optional<size_t> stay = found->second.stay) {
        flow_.stays[*stay].last = flow_.steps.size() - 1;
      }
    }
  }

  void write(const Argument &argument, ElementType type) {
    const Place place = place_of(argument);
    const size_t launch = flow_.steps.size() - 1;
    written_[place] = {launch};
    if (argument.space == Space::arena) {
      written_[place].stay = flow_.stays.size();
      flow_.stays.push_back(
          {std::get<2>(place), values_.at(argument.elements) * bytes_of(type), launch, launch});
    }
  }

  Flow &flow_;
  std::vector<int64_t> values_;
  std::map<Place, Written> written_;
};

}  // namespace

Flow flow_of(const Description &artifact, const Description::Entry &entry,
             const SymbolValues &dims) {
  Flow flow{.dims = sizes_within(entry.dims, dims)};
  std::map<std::string, Graph> graphs;
  for (const auto &[symbol, text] : artifact.graphs) {
    graphs[symbol] = parse_graph(text);
  }
  const runtime::Sequence sequence =
      artifact.folder.read_plan().at("program").at("entries").at(entry.index).at("sequence");
  artifact.folder.check_current();
  check_positions(sequence);
  const auto extent_of = [&](int64_t input, int64_t axis) {
    return entry.inputs.at(input).shape.at(axis).evaluate(flow.dims);
  };
  runtime::Values values;
  runtime::evaluate_steps(sequence.steps, extent_of, values);
  flow.arena_bytes = values.at(sequence.arena_bytes);
  Tracer tracer(flow, values);
  for (size_t launch = 0; launch < entry.kernels.size(); ++launch) {
    tracer.add(graphs.at(entry.kernels[launch].symbol),
               sequence.arguments_of(sequence.commands.at(launch)), artifact.target);
  }
  return flow;
}

std::vector<Run> fold_repeats(const std::vector<Description::Kernel> &launches) {
  const auto saved = [](const Run &run) { return run.length * (run.times - 1); };
  std::vector<Run> runs;
  for (size_t first = 0; first < launches.size(); first += runs.back().length * runs.back().times) {
    runs.push_back({first});
    for (size_t length = 1; length <= longest_run; ++length) {
      size_t end = first + length;
      while (end < launches.size() && launches[end].symbol == launches[end - length].symbol) {
        ++end;
      }
      if (const Run run{first, length, (end - first) / length}; saved(run) > saved(runs.back())) {
        runs.back() = run;
      }
    }
  }
  return runs;
}

}  // namespace frit::tools
