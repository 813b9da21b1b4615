#include "codegen/cuda/templates.h"

#include "codegen/cuda/problem_printer.h"
#include "schedules/cuda/schedules.h"
#include "schedules/cuda/sources.h"

namespace frit {
namespace {

// These mirror the templates' own layouts, which assert that they were given enough.
int64_t operand_bytes(int rows, int64_t columns, ElementType type) {
  return rows * (columns * bytes_of(type) + 16);
}

int64_t result_bytes(int rows, int64_t columns) {
  return rows * (columns + 8) * 4;
}

int threads_of(const TensorCoreTemplate &tiles) {
  return tiles.rows / tiles.warp_rows * (tiles.columns / tiles.warp_columns) * cuda::warp_threads;
}

// How many tiles of `rows` rows there are down all the batches.
Dim count_strips(const Group &group, int rows) {
  return ceil_divide(group.extents[1], rows) *
         element_count({group.extents.begin() + 2, group.extents.end()});
}

int result_lanes(const Group &group) {
  return cuda::vector_length(group.extents[0], group.output.types()[0].bytes() <= 2 ? 8 : 4);
}

CudaSource print_matrix_product(const Group &group, const TensorCoreTemplate &tiles,
                                ProblemPrinter &problem) {
  const int lanes = cuda::vector_length(depth_run(group), 16 / bytes_of(tiles.operands));
  const int64_t shared_bytes = std::max(
      tiles.stages * operand_bytes(tiles.rows + tiles.columns, tiles.depth, tiles.operands),
      result_bytes(tiles.rows, tiles.columns));
  problem.constant("tile_depth", tiles.depth);
  problem.constant("warp_rows", tiles.warp_rows);
  problem.constant("warp_columns", tiles.warp_columns);
  problem.constant("stages", tiles.stages);
  problem.constant("operand_lanes", lanes);
  problem.constant("shared_bytes", shared_bytes);
  problem.extent("columns", group.extents[0]);
  problem.extent("rows", group.extents[1]);
  problem.extent("depth", group.operands[1].shape.rbegin()[1]);

  const Expr k = ProblemPrinter::element(lanes);
  const Expr row = ProblemPrinter::row();
  problem.copy("copy_left", group.func("left")(problem.batched({k, row})), lanes);
  problem.copy("copy_right", group.func("right")(problem.batched({row, k})), lanes);
  problem.finish("", group.func("product"), {}, result_lanes(group));

  CudaSource source = problem.assemble("MatrixProduct", matrix_product_source, threads_of(tiles));
  source.blocks = ceil_divide(group.extents[0], tiles.columns) * count_strips(group, tiles.rows);
  source.shared_bytes = shared_bytes;
  return source;
}

CudaSource print_attention(const Group &group, const TensorCoreTemplate &tiles,
                           ProblemPrinter &problem) {
  const Dim &depth = group.operands[0].shape.back();
  const Dim &width = group.extents[0];
  const int lanes =
      cuda::vector_length(width, cuda::vector_length(depth, 16 / bytes_of(tiles.operands)));
  const int64_t tile_depth = (ceil_divide(max(depth, 1), 16) * 16).range().max;
  const int64_t tile_width = (ceil_divide(width, 16) * 16).range().max;
  const int64_t shared_bytes =
      std::max(operand_bytes(tiles.rows + 2 * tiles.columns, tile_depth, tiles.operands) +
                   operand_bytes(2 * tiles.columns, tile_width, tiles.operands),
               result_bytes(tiles.rows, tile_width));
  problem.constant("tile_depth", tile_depth);
  problem.constant("tile_width", tile_width);
  problem.constant("is_causal", group.anchor.value().integer("causal"));
  problem.constant("operand_lanes", lanes);
  problem.constant("shared_bytes", shared_bytes);
  problem.extent("queries", group.extents[1]);
  problem.extent("keys", group.operands[1].shape.rbegin()[1]);
  problem.extent("depth", depth);
  problem.extent("width", width);

  const Expr d = ProblemPrinter::element(lanes);
  const Expr row = ProblemPrinter::row();
  const auto given = [](const char *name) {
    return Halide::Internal::Variable::make(Halide::Float(32), name);
  };
  problem.copy("copy_queries", group.func("queries")(problem.batched({row, d})), lanes);
  problem.copy("copy_keys", group.func("keys")(problem.batched({d, row})), lanes);
  problem.copy("copy_values", group.func("values")(problem.batched({d, row})), lanes);
  const Expr score = group.func("scores")(problem.batched({row, ProblemPrinter::element(1)}));
  problem.function("score", "float dot, ",
                   inline_funcs(score, {{group.func("dot").name(), given("dot")}}));
  problem.finish("float total, ", group.func("mixed"),
                 {{group.func("total").name(), given("total")}}, result_lanes(group));

  CudaSource source = problem.assemble("Attention", attention_source, threads_of(tiles));
  source.blocks = count_strips(group, tiles.rows);
  source.shared_bytes = shared_bytes;
  return source;
}

}  // namespace

CudaSource print_template(const KernelPipeline &pipeline, const Signature &signature) {
  const Group &group = pipeline.group;
  const TensorCoreTemplate &tiles = pipeline.schedule.tensor_cores.value();
  ProblemPrinter problem(pipeline, signature);
  problem.constant("tile_rows", tiles.rows);
  problem.constant("tile_columns", tiles.columns);
  problem.constant("result_lanes", result_lanes(group));
  return group.anchor.value().op == Op::attention ? print_attention(group, tiles, problem)
                                                  : print_matrix_product(group, tiles, problem);
}

}  // namespace frit
