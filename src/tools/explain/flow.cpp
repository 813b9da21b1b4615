#include "explain/flow.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <tuple>

#include "ir/text.h"

namespace frit::tools {
namespace {

using Json = nlohmann::json;

constexpr size_t longest_run = 256;

// The values of the program's expressions, which `runtime/program.h` describes.
std::vector<int64_t> evaluate(const Json &steps, const std::vector<Port> &inputs,
                              const SymbolValues &dims) {
  std::vector<int64_t> values;
  for (const Json &step : steps) {
    const auto [kind, left, right] = step.get<std::tuple<std::string, int64_t, int64_t>>();
    if (kind == "constant" || kind == "extent") {
      values.push_back(kind == "extent" ? inputs.at(left).shape.at(right).evaluate(dims) : left);
      continue;
    }
    const Dim first = values.at(left);
    const Dim second = values.at(right);
    const Dim value = kind == "add"        ? first + second
                      : kind == "multiply" ? first * second
                      : kind == "minimum"  ? min(first, second)
                      : kind == "maximum"  ? max(first, second)
                      : second == 0        ? second
                                           : first / second;
    values.push_back(value.evaluate({}));
  }
  return values;
}

class Tracer {
 public:
  Tracer(Flow &flow, std::vector<int64_t> values) : flow_(flow), values_(std::move(values)) {}

  void add(const Graph &kernel, const Json &arguments, const Target &target) {
    flow_.steps.push_back({work_of(kernel, flow_.dims, target)});
    const size_t inputs = kernel.nodes_of(Op::input).size();
    for (size_t index = 0; index < inputs; ++index) {
      read(arguments.at(index));
    }
    for (size_t index = 0; index < kernel.outputs.size(); ++index) {
      write(arguments.at(inputs + index), kernel[kernel.outputs[index].value].type);
    }
  }

 private:
  using Place = std::tuple<std::string, int64_t, int64_t>;  // a space, an index and an offset

  struct Written {
    size_t launch = 0;
    std::optional<size_t> stay;
  };

  Place place_of(const Json &argument) const {
    return {argument.at(0), argument.at(1), values_.at(argument.at(2))};
  }

  void read(const Json &argument) {
    if (const auto found = written_.find(place_of(argument)); found != written_.end()) {
      flow_.steps.back().sources.insert(found->second.launch);
      if (const std::optional<size_t> stay = found->second.stay) {
        flow_.stays[*stay].last = flow_.steps.size() - 1;
      }
    }
  }

  void write(const Json &argument, ElementType type) {
    const Place place = place_of(argument);
    const size_t launch = flow_.steps.size() - 1;
    written_[place] = {launch};
    if (std::get<0>(place) == "arena") {
      written_[place].stay = flow_.stays.size();
      flow_.stays.push_back(
          {std::get<2>(place), values_.at(argument.at(3)) * bytes_of(type), launch, launch});
    }
  }

  Flow &flow_;
  std::vector<int64_t> values_;
  std::map<Place, Written> written_;
};

}  // namespace

Flow flow_of(const Description &artifact, const Description::Entry &entry, SymbolValues dims) {
  Flow flow;
  for (const auto &[name, range] : entry.dims) {
    dims.emplace(name, usual_size(range));
    flow.dims[name] = std::clamp(dims[name], range.min, range.max);
  }
  std::map<std::string, Graph> graphs;
  for (const auto &[symbol, text] : artifact.graphs) {
    graphs[symbol] = parse_graph(text);
  }
  const Json program = artifact.folder.read_plan().at("program").at("entries").at(entry.index);
  artifact.folder.check_current();
  const std::vector<int64_t> values = evaluate(program.at("steps"), entry.inputs, flow.dims);
  flow.arena_bytes = values.at(program.at("arena_bytes"));
  Tracer tracer(flow, values);
  for (size_t launch = 0; launch < entry.kernels.size(); ++launch) {
    tracer.add(graphs.at(entry.kernels[launch].symbol),
               program.at("launches").at(launch).at("arguments"), artifact.target);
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
