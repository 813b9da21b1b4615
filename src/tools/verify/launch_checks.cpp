#include "verify/launch_checks.h"

#include <algorithm>
#include <utility>

#include "harness/compare.h"
#include "harness/loaded_call.h"
#include "ir/rewrite.h"

namespace frit::tools {
namespace {

// A scatter's kernel finds its data in its output. This makes that the graph's last input.
Graph with_scattered_data(const Graph &kernel) {
  return rewrite(kernel, [](Graph &result, Node node, Value) -> std::optional<Value> {
    if (node.op != Op::scatter) {
      return std::nullopt;
    }
    node.operands[0] = result.add({Op::input, node.type, node.shape, {}, {{"name", "data"}}});
    return result.add(std::move(node));
  });
}

// The gaps of a concat's part hold its other parts. They become what the view has there.
Tensor without_gaps(Tensor buffer, const Node &output, const SymbolValues &dims) {
  if (!output.attributes.contains("gaps")) {
    return buffer;
  }
  Graph graph;
  Node view = output;
  view.operands = {graph.add({Op::input, output.type, output.shape, {}, {{"name", "buffer"}}})};
  graph.outputs = {{"part", graph.add(view)}};
  Arguments arguments;
  arguments.inputs = {std::move(buffer)};
  arguments.symbols = dims;
  return interpret(graph, arguments).outputs[0];
}

LaunchCheck check_launch(host::Probe &probe, const host::Probe::Launch &launch,
                         const DescribedLaunch &described, Arguments arguments) {
  const Graph &kernel = described.graph;
  const auto download = [&](Value value, size_t argument) {
    return download_tensor(probe.memory(), launch.arguments.at(argument), kernel[value].type,
                           extents_of(kernel[value].shape, described.dims));
  };
  for (const Value input : kernel.nodes_of(Op::input)) {
    arguments.inputs.push_back(download(input, arguments.inputs.size()));
  }
  const size_t first_output = arguments.inputs.size();
  for (const Value scatter : kernel.nodes_of(Op::scatter)) {
    arguments.inputs.push_back(download(scatter, first_output));
  }
  arguments.symbols = described.dims;
  const Results expected = interpret(with_scattered_data(kernel), arguments);

  probe.run({&launch.position, 1});
  probe.wait();
  LaunchCheck check{launch.position + size_t{1}, launch.symbol, described.layers};
  for (size_t index = 0; index < kernel.outputs.size(); ++index) {
    const Value output = kernel.outputs[index].value;
    const Tensor actual =
        without_gaps(download(output, first_output + index), kernel[output], described.dims);
    check.error = std::max(check.error, relative_error(actual, expected.outputs[index]));
    check.makes_nan = check.makes_nan || has_nan(actual);
  }
  check.makes_nan = check.makes_nan && std::ranges::none_of(arguments.inputs, has_nan);
  return check;
}

}  // namespace

std::vector<LaunchCheck> check_launches(host::Probe &probe, const Description &artifact,
                                        const Description::Entry &entry, const Arguments &settings,
                                        double tolerance) {
  std::vector<LaunchCheck> checks;
  for (const host::Probe::Launch &launch : probe.launches()) {
    checks.push_back(
        check_launch(probe, launch, describe_launch(artifact, entry, launch), settings));
    if (checks.back().error > tolerance) {
      break;
    }
  }
  return checks;
}

}  // namespace frit::tools
