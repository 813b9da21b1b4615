#include "schedules/cuda/gemm/dequantizing_gemv.h"

#include <fmt/core.h>
#include <algorithm>

#include "ir/codes.h"
#include "ir/compose.h"
#include "ir/rewrite.h"
#include "kernel/layout.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {
namespace {

constexpr int square_columns = 16;
constexpr int64_t most_rows = 64;
// Of shared memory, which must hold a row and a block's shares.
constexpr int64_t share_room = 16 << 10;

// Where element [row, column] of the words, or of the scales or zeros, lies once packed.
Indices packed_place(const Indices &axes, bool are_words) {
  const Dim &row = axes[0];
  const Dim square = axes[1] / square_columns;
  const Dim quad = axes[1] % 8;
  const Dim half = axes[1] / 8 % 2;
  return are_words
             ? Indices{square, row / step_words, quad, row / lane_words % 4, row % lane_words, half}
             : Indices{square, row, quad, half};
}

Shape packed_shape(const Shape &shape, bool are_words) {
  const Dim squares = ceil_divide(shape[1], square_columns);
  return are_words ? Shape{squares, shape[0] / step_words, 8, 4, lane_words, 2}
                   : Shape{squares, shape[0], 8, 2};
}

Value packed(Graph &graph, Value matrix, bool are_words, bool is_read_by_calls) {
  const Shape shape = graph[matrix].shape;
  const Shape blocks = packed_shape(shape, are_words);
  const Indices axes = axes_of(blocks);
  const Value whole = padded(graph, matrix, {0, 0}, {0, blocks[0] * square_columns - shape[1]});
  const Dim row = are_words ? axes[1] * step_words + axes[3] * lane_words + axes[4] : axes[1];
  const Dim column = axes[0] * square_columns + axes.back() * 8 + axes[2];
  Value copy = graph.add(Op::copy, {reindex(graph, whole, blocks, {row, column})});
  if (is_read_by_calls) {
    copy = graph.add(Op::copy, {copy}, {{"each_call", Dim(1)}});
  }
  return reindex(graph, copy, shape, packed_place(axes_of(shape), are_words));
}

bool is_packed(const Operand &operand, bool are_words, ElementType type) {
  return operand.type == type && operand.is_aligned &&
         operand.address == flatten(packed_place(axes_of(operand.shape), are_words),
                                    packed_shape(operand.shape, are_words));
}

// Spreads the rows that a quarter of a warp reads over all the banks.
int64_t pitch_of(int64_t depth, CodeType type) {
  return rounded_up(2 * depth, 128) + (type.bits == 4 ? 16 : 64);
}

TensorCoreTemplate for_rows(const Fusion &fusion, const MatrixInstruction &instruction,
                            int64_t rows, const std::string &suffix) {
  const Node &anchor = fusion.anchor.value();
  const CodeType type = CodeType::named(anchor.text("codes"));
  const int64_t depth = fusion.operands[0].shape[1].evaluate({});
  const int64_t steps = depth / type.per_word() / step_words;
  const int products = fusion.operands.size() > anchor.operands.size() ? 2 : 1;
  const bool is_wide =
      rows > 8 && always_at_most(2 * square_columns * multiprocessors * 3 / 4, fusion.extents[0]);
  const int squares =
      products == 2 ? 2 : fusion.parameter("squares" + suffix, is_wide ? 2 : 1, {1, 2});
  const int warps = fusion.parameter("warps" + suffix,
                                     steps <= 16                ? 4
                                     : steps > 128 && rows <= 8 ? 16
                                                                : 8,
                                     {4, 8, 16});
  const int64_t warp_steps = parts_of(steps, warps);
  const int64_t rounds = parts_of(
      warp_steps, fusion.parameter("lines" + suffix, warps > 8 && type.bits == 8 ? 4 : 8 / squares,
                                   {2, 4, 6, 8}));

  const int64_t fixed_point_bytes = steps * (type.bits == 4 ? 176 : 112);
  const bool is_fixed_point =
      rows == 1 && !type.is_real && fixed_point_bytes + share_room <= fusion.machine->shared_bytes;
  const int64_t pitch = is_fixed_point ? fixed_point_bytes : pitch_of(depth, type);
  const int64_t row_bytes = pitch + int64_t{warps} * (4 + 8 * (square_columns * squares + 4));
  const int64_t fitting = std::min<int64_t>(fusion.machine->shared_bytes / row_bytes, 32);
  const int64_t tile_rows = rows <= fitting ? rows : fitting > 8 ? fitting / 8 * 8 : fitting;
  const Dim tiles = ceil_divide(fusion.extents[0], square_columns * squares / products) *
                    ceil_divide(fusion.extents[1], tile_rows);
  const int resident = static_cast<int>(std::clamp<int64_t>(
      fusion.machine->shared_bytes / (tile_rows * row_bytes + 1024), 1,
      fusion.parameter("resident_warps" + suffix, {16, 8, 24, 32}) / warps + (warps > 8 ? 1 : 0)));

  TensorCoreTemplate result = template_for(fusion, "DequantizingGemv", instruction);
  result.sources = {mma_source, fixed_point_row_source, dequantizing_gemv_source};
  const Operand &zeros = fusion.operands[codes_operand::zeros];
  result.constants = {
      {"tile_rows", tile_rows},
      {"squares", squares},
      {"products", products},
      {"steps", steps},
      {"lines", parts_of(warp_steps, rounds)},
      {"pitch", pitch},
      {"bits", type.bits},
      {"is_real", type.is_real},
      {"is_fixed_point", is_fixed_point},
      {"group", depth / zeros.shape[0].evaluate({})},
      {"has_zeros", zeros.address.has_value()},
      {"leaves_room",
       fusion.parameter("leaves_room" + suffix,
                        always_at_most(tiles * warps, multiprocessors * 16) ? 1 : 0, {0, 1})},
      {"is_normed", anchor.attributes.contains("epsilon")},
      {"is_right_fixed", fusion.operands[codes_operand::words].is_fixed}};
  const size_t twin = (products - 1) * (anchor.operands.size() - 1);
  for (const auto &[name, index] :
       {std::pair("words", codes_operand::words),
        {"scales", codes_operand::scales},
        {"zeros", zeros.address ? codes_operand::zeros : codes_operand::scales}}) {
    result.pointers[std::string("first_") + name] = {fusion.operands[index].input, 0};
    result.pointers[std::string("last_") + name] = {fusion.operands[twin + index].input, 0};
  }
  (is_fixed_point ? result.fetched : result.copied)["left"] = 8;
  if (anchor.attributes.contains("epsilon")) {
    result.fetched["squares"] = 8;
  }
  result.result_lanes = 1;
  result.grid = {.blocks = tiles,
                 .threads = {warps * warp_threads, 1, 1},
                 .shared_bytes = tile_rows * row_bytes,
                 .resident = resident};
  return result;
}

}  // namespace

Graph pack_codes(const Graph &graph, const Machine &machine) {
  return rewrite(graph, [&](Graph &result, Node node, Value) -> std::optional<Value> {
    if (!has_codes(node)) {
      return std::nullopt;
    }
    const auto instruction = instruction_for(node, node.type, machine.target);
    const bool has_halves = instruction && is_half(instruction->operands);
    const int64_t depth = result[node.operands[0]].shape[1].evaluate({});
    const bool streams = node.attributes.contains("epsilon") ||
                         (has_halves && always_at_most(node.shape[0], most_rows) &&
                          2 * depth + share_room <= machine.shared_bytes);
    for (const size_t index : {codes_operand::words, codes_operand::scales, codes_operand::zeros}) {
      Value &operand = node.operands[index];
      const bool are_words = index == codes_operand::words;
      if (index != codes_operand::zeros || uniform_value(result, operand) != 0) {
        operand = packed(
            result,
            are_words || !has_halves ? operand : cast(result, operand, instruction->operands),
            are_words, !streams);
      }
    }
    if (streams) {
      return result.add(std::move(node));
    }
    const Value weights =
        cast(result, matrix_transpose(result, dequantized_operand(result, node)), node.type);
    return result.add(Op::matmul,
                      {node.operands[0], matrix_transpose(result, stored_copy(result, weights))},
                      {}, node.layer);
  });
}

Templates dequantizing_gemv(const Fusion &fusion, const MatrixInstruction &instruction) {
  const Operand &zeros = fusion.operands[codes_operand::zeros];
  const bool has_zeros =
      uniform_value(*fusion.kernel, fusion.anchor.value().operands[codes_operand::zeros]) != 0;
  if (!is_packed(fusion.operands[codes_operand::words], true, ElementType::i32) ||
      !is_packed(fusion.operands[codes_operand::scales], false, instruction.operands) ||
      (has_zeros && !is_packed(zeros, false, instruction.operands))) {
    return {};
  }
  const Range rows = fusion.extents[1].range();
  Templates templates;
  for (const int64_t most : {1, 8, 16}) {
    if (rows.min <= most && most < rows.max) {
      templates.push_back(for_rows(fusion, instruction, most, fmt::format("_{}", most)));
      templates.back().grid.slack = most - fusion.extents[1];
    }
  }
  templates.push_back(for_rows(fusion, instruction, std::max<int64_t>(rows.max, 1), ""));
  return templates;
}

}  // namespace frit::cuda
