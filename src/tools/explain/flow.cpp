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
    holds &= kind <= runtime::Step::Kind::extent || kind == runtime::Step::Kind::bound ||
             std::max<size_t>(left, right) < position;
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

std::vector<runtime::Sequence> read_sequences(const Description &artifact,
                                              const Description::Entry &entry) {
  const auto json = artifact.folder.read_plan().at("program").at("entries").at(entry.index);
  artifact.folder.check_current();
  auto sequences = json.value("flow", runtime::ControlFlow<runtime::Sequence>()).sequences;
  sequences.push_back(json.at("sequence"));
  std::ranges::for_each(sequences, check_positions);
  return sequences;
}

std::vector<int64_t> bound_values(const std::vector<runtime::Sequence> &sequences,
                                  const SymbolValues &dims) {
  std::vector<int64_t> values(dims.size());
  for (const runtime::Sequence &sequence : sequences) {
    for (const auto &control : sequence.controls) {
      if (const auto *bind = std::get_if<runtime::BindDim<runtime::Expression>>(&control)) {
        values.at(bind->symbol) = dims.at(bind->name);
      }
    }
  }
  return values;
}

class Tracer {
 public:
  runtime::Values values;  // of the sequence that it is at

  explicit Tracer(Flow &flow) : flow_(flow) {}

  void add(const Graph &kernel, const runtime::Launch &launch, std::span<const Argument> arguments,
           const Target &target) {
    SymbolValues dims;
    for (const auto &[name, range] : kernel.symbols()) {
      dims.emplace(name, values.at(launch.symbols.at(dims.size())));
    }
    flow_.steps.push_back({work_of(kernel, dims, target)});
    const size_t inputs = kernel.nodes_of(Op::input).size();
    if (arguments.size() != inputs + kernel.outputs.size()) {
      fail("plan.json is damaged: a command does not fit its kernel");
    }
    for (size_t index = 0; index < inputs; ++index) {
      read(arguments[index]);
    }
    for (size_t index = 0; index < kernel.outputs.size(); ++index) {
      const Node &output = kernel[kernel.outputs[index].value];
      write(arguments[inputs + index], output.type);
      if (output.attributes.contains("gaps")) {
        const Dim bytes = element_count(kernel[output.operands[0]].shape) * bytes_of(output.type);
        join(place_of(arguments[inputs + index]), bytes.evaluate(dims));
      }
    }
  }

 private:
  using Place = std::tuple<Space, size_t, int64_t>;  // a space, an index and an offset

  struct Written {
    std::set<size_t> launches;
    std::optional<size_t> stay;
  };

  // A concat that some of its parts have been written to.
  struct Unfinished {
    Written whole;
    int64_t bytes = 0;
  };

  Place place_of(const Argument &argument) const {
    return {argument.space, argument.index, values.at(argument.offset)};
  }

  void read(const Argument &argument) {
    if (const auto found = written_.find(place_of(argument)); found != written_.end()) {
      flow_.steps.back().sources.insert(found->second.launches.begin(),
                                        found->second.launches.end());
      if (const std::optional<size_t> stay = found->second.stay) {
        flow_.stays[*stay].last = flow_.steps.size() - 1;
      }
    }
  }

  void write(const Argument &argument, ElementType type) {
    const Place place = place_of(argument);
    const size_t launch = flow_.steps.size() - 1;
    written_[place] = {{launch}};
    if (argument.space == Space::arena) {
      written_[place].stay = flow_.stays.size();
      flow_.stays.push_back(
          {std::get<2>(place), values.at(argument.elements) * bytes_of(type), launch, launch});
    }
  }

  // What was just written is a part, whose buffer overlaps those of the others.
  void join(const Place &place, int64_t bytes) {
    Written &part = written_.at(place);
    if (!part.stay) {
      fail("plan.json is damaged: a part of a concat is not in the arena");
    }
    const Flow::Stay own = flow_.stays.back();
    auto found = std::ranges::find_if(unfinished_, [&](const Unfinished &each) {
      const Flow::Stay &other = flow_.stays[each.whole.stay.value()];
      return other.bytes == own.bytes && std::abs(other.offset - own.offset) < own.bytes;
    });
    if (found == unfinished_.end()) {
      unfinished_.push_back({part, bytes});
      return;
    }
    flow_.stays.pop_back();
    part.stay = found->whole.stay;
    Flow::Stay &whole = flow_.stays[part.stay.value()];
    whole.offset = std::min(whole.offset, own.offset);
    whole.last = own.last;
    found->whole.launches.insert(own.last);
    if ((found->bytes += bytes) == whole.bytes) {
      written_[{Space::arena, 0, whole.offset}] = found->whole;
      unfinished_.erase(found);
    }
  }

  Flow &flow_;
  std::vector<Unfinished> unfinished_;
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
  const std::vector<runtime::Sequence> sequences = read_sequences(artifact, entry);
  const auto extent_of = [&](int64_t input, int64_t axis) {
    return entry.inputs.at(input).shape.at(axis).evaluate(flow.dims);
  };
  flow.dims.merge(sizes_within(entry.data_dims, dims));
  const std::vector<int64_t> bound = bound_values(sequences, flow.dims);
  Tracer tracer(flow);
  for (const runtime::Sequence &sequence : sequences) {
    runtime::evaluate_steps(sequence.steps, extent_of, bound, tracer.values);
    flow.arena_bytes = std::max(flow.arena_bytes, tracer.values.at(sequence.arena_bytes));
    for (const runtime::Command &command : sequence.commands) {
      tracer.add(graphs.at(entry.kernels.at(flow.steps.size()).symbol), command.launch(),
                 sequence.arguments_of(command), artifact.target);
    }
  }
  if (flow.steps.size() != entry.kernels.size()) {
    fail("plan.json is damaged: its program lacks some of its kernels");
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
