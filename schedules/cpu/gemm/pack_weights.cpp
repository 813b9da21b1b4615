#include "schedules/cpu/gemm/pack_weights.h"

#include "ir/compose.h"
#include "schedules/any/packing.h"
#include "schedules/cpu/gemm/image_layouts.h"
#include "schedules/cpu/gemm/instructions.h"
#include "schedules/cpu/gemm/winograd_filters.h"

namespace frit::cpu {
namespace {

// A pair must not straddle two taps of a window.
std::optional<MatrixInstruction> instruction_of(const Graph &graph, const Node &contraction,
                                                const Target &target) {
  const bool fits = !is_batched(contraction) && !contraction.attributes.contains("schedule") &&
                    !contraction.attributes.contains("winograd") &&
                    always_divides(2, graph[contraction.operands[1]].shape.rbegin()[1]);
  return fits ? instruction_for(contraction, target) : std::nullopt;
}

// With one more step of zeros, an odd depth takes pairs too.
void make_depth_even(Graph &graph, Node &contraction) {
  for (size_t side = 0; side < 2; ++side) {
    Value &operand = contraction.operands[side];
    Shape after(graph[operand].rank());
    after.rbegin()[side] = 1;
    operand = padded(graph, operand, Shape(after.size()), after, contraction.layer);
  }
}

Value add_product(Graph &graph, Node contraction, bool has_weights, const Target &target) {
  const bool is_convolution = contraction.op == Op::convolution;
  const Dim groups = is_convolution ? contraction.dim("groups") : 1;
  const bool has_tiles = groups == 1 || has_wide_groups(graph, contraction, target);
  const bool is_settled =
      contraction.attributes.contains("winograd") || contraction.attributes.contains("schedule");
  if (has_weights && groups == 1 && !is_settled && !is_batched(contraction) &&
      instruction_for(contraction, target) &&
      graph[contraction.operands[0]].shape.back().constant().value_or(0) % 2 == 1) {
    make_depth_even(graph, contraction);
  }
  if (is_convolution && has_tiles && !is_settled) {
    const bool is_plain = has_weights && groups == 1 && contraction.type == ElementType::f32 &&
                          contraction.dims("strides") == Shape{1, 1};
    const Shape filters = graph[contraction.operands[1]].shape;
    const Shape dilations = contraction.dims("dilations");
    if (const int size =
            is_plain ? winograd_size(contraction.shape, filters, dilations, target) : 0) {
      // Its transforms run in vectors of channels.
      contraction.operands[0] = channels_last(graph, contraction.operands[0]);
      use_winograd(graph, contraction, size);
    } else {
      pad_in_memory(graph, contraction);
    }
  }
  if (has_weights) {
    const Shape shape = graph[contraction.operands[1]].shape;
    const Value matrix = reshape(graph, contraction.operands[1],
                                 {element_count(shape) / shape.back(), shape.back()});
    const auto instruction = instruction_of(graph, contraction, target);
    const int width = tile_of(instruction, target, shape.back() / groups).columns;
    // A panel must not straddle two groups.
    const bool has_panels =
        has_tiles && (groups == 1 || always_divides(width, shape.back() / groups));
    const Value packed = has_panels ? through_panels(graph, matrix, width, instruction ? 2 : 1)
                                    : graph.add(Op::copy, {matrix});
    contraction.operands[1] = reshape(graph, packed, shape);
  }
  return graph.add(std::move(contraction));
}

}  // namespace

Graph pack_weights(const Graph &graph, const Machine &machine, bool /*may_join_layers*/) {
  Graph packed = pack_contractions(graph, [&](Graph &result, Node contraction, bool has_weights) {
    return add_product(result, std::move(contraction), has_weights, machine.target);
  });
  for (auto &[name, result] : packed.outputs) {
    result = would_thrash(packed, result) ? packed.add(Op::copy, {result}) : result;
  }
  return packed;
}

}  // namespace frit::cpu
