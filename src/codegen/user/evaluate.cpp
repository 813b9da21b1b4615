#include "codegen/user/evaluate.h"

#include <algorithm>
#include <cstring>

#include "codegen/user/compose.h"
#include "codegen/user/halide_errors.h"
#include "generators/arithmetic.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

// Innermost first. An empty axis gets one element, which is where a clamped read lands.
Halide::Buffer<> buffer_for(ElementType type, const std::vector<int64_t> &extents) {
  std::vector<int> sizes;
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    sizes.push_back(static_cast<int>(std::max<int64_t>(*extent, 1)));
  }
  Halide::Buffer<> buffer(memory_type(type), sizes);
  std::memset(buffer.data(), 0, buffer.size_in_bytes());
  return buffer;
}

Func func_of(const Tensor &tensor) {
  Halide::Buffer<> buffer = buffer_for(tensor.type(), tensor.extents());
  std::ranges::copy(tensor.bytes(), static_cast<std::byte *>(buffer.data()));
  const std::vector<Var> axes(tensor.extents().size());
  Func func;
  func(axes) = from_memory(buffer(std::vector<Expr>(axes.begin(), axes.end())), tensor.type());
  return func;
}

LayerInstance widest_instance(const Graph &graph, const Node &node, const Symbols &symbols) {
  try {
    return instance_of(graph, node, symbols, Halide::Float(64));
  } catch (const Error &) {
    return instance_of(graph, node, symbols);
  }
}

Func algorithm_of(const Graph &graph, const Node &node, const std::vector<Func> &operands) {
  const Symbols symbols(graph);
  const LayerInstance layer = widest_instance(graph, node, symbols);
  if (node.op == Op::user_map) {
    return apply_user_map(layer, node, operands);
  }
  const Func output = output_of(layer, node);
  const Footprints element(output);
  for (Func func : funcs_behind(output)) {
    // Inlined, a row's statistic would be folded again for each element.
    if (func.has_update_definition() && element.volume(func)) {
      func.compute_root();
    }
  }
  for (size_t index = 0; index < operands.size(); ++index) {
    connect(layer.inputs[index], operands[index],
            symbols.reversed(graph[node.operands[index]].shape));
  }
  return output;
}

}  // namespace

Tensor evaluate_user_layer(const Graph &graph, const std::vector<Tensor> &operands) {
  const Node &node = graph[graph.outputs.at(0).value];
  const ElementType type = is_float(node.type) ? ElementType::f64 : node.type;
  const std::vector<int64_t> extents = static_extents(node.shape).value();
  Halide::Buffer<> values = buffer_for(type, extents);
  try {
    std::vector<Func> funcs;
    for (const Tensor &operand : operands) {
      funcs.push_back(func_of(operand));
    }
    const std::vector<Var> axes(extents.size());
    Func result;
    result(axes) = to_memory(algorithm_of(graph, node, funcs)(axes), type);
    result.realize(values, Halide::get_host_target().with_feature(Halide::Target::StrictFloat));
  } catch (const Halide::Error &error) {
    fail("{}: {}", node.text("class"), message_of(error));
  }
  const auto *bytes = static_cast<const std::byte *>(values.data());
  return {type, extents, {bytes, bytes + element_count(node.shape).evaluate({}) * bytes_of(type)}};
}

}  // namespace frit
