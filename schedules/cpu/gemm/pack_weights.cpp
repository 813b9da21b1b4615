#include "schedules/cpu/gemm/pack_weights.h"

#include "ir/codes.h"
#include "ir/compose.h"
#include "schedules/any/packing.h"
#include "schedules/cpu/gemm/image_layouts.h"
#include "schedules/cpu/gemm/instructions.h"
#include "schedules/cpu/gemm/winograd_filters.h"

namespace frit::cpu {
namespace {

// A word must not straddle two taps of a window.
std::optional<MatrixInstruction> instruction_of(const Graph &graph, const Node &contraction,
                                                const Target &target) {
  const auto instruction = instruction_for(contraction, target);
  const bool fits =
      instruction && !is_batched(contraction) && !contraction.attributes.contains("schedule") &&
      !contraction.attributes.contains("winograd") &&
      always_divides(instruction->run(), graph[contraction.operands[1]].shape.rbegin()[1]);
  return fits ? instruction : std::nullopt;
}

// With more steps of zeros, any depth is whole words.
void fill_words(Graph &graph, Node &contraction, int run) {
  const int64_t depth = graph[contraction.operands[0]].shape.back().constant().value_or(0);
  for (size_t side = 0; side < 2 && depth % run != 0; ++side) {
    Value &operand = contraction.operands[side];
    Shape after(graph[operand].rank());
    after.rbegin()[side] = run - depth % run;
    operand = padded(graph, operand, Shape(after.size()), after, contraction.layer);
  }
}

// The panels are the same whatever the rows and the instruction, so that all entries share them.
Value with_packed_codes(Graph &graph, Node matmul, const Target &target) {
  const int width = register_tile(target, matmul.shape.back()).columns;
  for (const size_t index : {codes_operand::words, codes_operand::scales, codes_operand::zeros}) {
    Value &operand = matmul.operands[index];
    const bool is_none = index == codes_operand::zeros && uniform_value(graph, operand) == 0;
    operand = is_none ? operand : through_panels(graph, operand, width);
  }
  return graph.add(std::move(matmul));
}

Value add_product(Graph &graph, Node contraction, bool has_weights, const Target &target) {
  if (has_codes(contraction)) {
    return with_packed_codes(graph, std::move(contraction), target);
  }
  const bool is_convolution = contraction.op == Op::convolution;
  const Dim groups = is_convolution ? contraction.dim("groups") : 1;
  const bool has_tiles = runs_in_tiles(graph, contraction, target);
  const bool is_settled =
      contraction.attributes.contains("winograd") || contraction.attributes.contains("schedule");
  if (const auto instruction = instruction_for(contraction, target);
      instruction && has_weights && groups == 1 && !is_settled && !is_batched(contraction)) {
    fill_words(graph, contraction, instruction->run());
  }
  if (is_convolution && has_tiles && !is_settled) {
    const bool is_plain = has_weights && groups == 1 &&
                          graph[contraction.operands[0]].type == ElementType::f32 &&
                          contraction.dims("strides") == Shape{1, 1};
    const Shape filters = graph[contraction.operands[1]].shape;
    const Shape dilations = contraction.dims("dilations");
    if (const int size =
            is_plain ? choose_winograd(contraction.shape, filters, dilations, target).size : 0) {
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
    const Value packed =
        has_panels ? through_panels(graph, matrix, width, instruction ? instruction->run() : 1)
                   : graph.add(Op::copy, {matrix});
    contraction.operands[1] = reshape(graph, packed, shape);
  }
  return graph.add(std::move(contraction));
}

}  // namespace

Graph pack_weights(const Graph &graph, const Machine &machine, Joining /*joining*/) {
  Graph packed = pack_contractions(graph, [&](Graph &result, Node contraction, bool has_weights) {
    return add_product(result, std::move(contraction), has_weights, machine.target);
  });
  for (auto &[name, result] : packed.outputs) {
    result = would_thrash(packed, result) ? packed.add(Op::copy, {result}) : result;
  }
  return packed;
}

}  // namespace frit::cpu
