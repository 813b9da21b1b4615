#include "codegen/cpu/compile.h"

#include <algorithm>
#include <sstream>

#include "codegen/cpu/dense_loads.h"
#include "codegen/cpu/intrinsics.h"
#include "codegen/cpu/matrix_tiles.h"
#include "codegen/cpu/prefetches.h"
#include "codegen/cpu/rows_in_results.h"
#include "codegen/cpu/task_count.h"
#include "codegen/cpu/tile_loops.h"
#include "codegen/cpu/whole_vectors.h"
#include "codegen/lower_kernel.h"
#include "codegen/reduce_quotients.h"
#include "ir/error.h"
#include "schedules/machines.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

Halide::Target halide_target(const Target &target) {
  if (target.architectures[0] == "aarch64") {
    return Halide::Target("arm-64-linux-no_runtime-user_context");
  }
  std::string name = "x86-64-linux-sse41-avx-avx2-fma-f16c-no_runtime-user_context";
  name += target.architectures[0].starts_with("avx512") ? "-avx512-avx512_skylake" : "";
  name += target.architectures[0] == "avx512_bf16" ? "-avx512_cannonlake-avx512_zen4" : "";
  return Halide::Target(name);
}

// A kernel is passed its data's address where Halide expects that of a halide_buffer_t.
class UseBarePointers : public ir::IRMutator {
  using IRMutator::visit;

  // Bounds and strides that were fetched only to be checked.
  ir::Stmt visit(const ir::LetStmt *op) override {
    const ir::Stmt body = mutate(op->body);
    return ir::stmt_uses_var(body, op->name) ? ir::LetStmt::make(op->name, mutate(op->value), body)
                                             : body;
  }

  Expr visit(const ir::Call *op) override {
    if (op->name == ir::Call::buffer_get_host) {
      return Halide::reinterpret(op->type, op->args[0]);
    }
    if (op->name.starts_with("_halide_buffer_")) {
      fail("the kernel needs more of a buffer than its address: {}", op->name);
    }
    return IRMutator::visit(op);
  }
};

// Halide puts the outputs last. Moves them before the scalars, and adds the fault word.
void order_arguments(ir::LoweredFunc &function) {
  const auto is_buffer = [](const ir::LoweredArgument &argument) { return argument.is_buffer(); };
  const auto scalars = std::find_if_not(function.args.begin() + 1, function.args.end(), is_buffer);
  std::rotate(scalars, std::find_if(scalars, function.args.end(), is_buffer), function.args.end());
  function.args.emplace_back(fault_word, Halide::Argument::InputScalar,
                             Halide::type_of<int32_t *>(), 0, Halide::ArgumentEstimates());
}

}  // namespace

ir::Stmt finish_for_cpu(const ir::Stmt &nest, int prefetch_distance) {
  const ir::Stmt dense = densify_clamped_loads(call_matrix_tiles(UseBarePointers().mutate(nest)));
  const ir::Stmt tiled = optimize_tile_loops(
      prefetch_passes(prefetch_ahead(keep_rows_in_results(dense), prefetch_distance)));
  return reduce_quotients(unmask_whole_vectors(expand_intrinsics(tiled)));
}

Files compile_for_cpu(const Graph &kernel, const Target &target, const std::string &symbol,
                      ScheduleParameters &parameters) {
  const Machine machine = machine_for(target);
  KernelPipeline pipeline = compose_kernel(kernel, machine, parameters);
  std::ostringstream loops;
  int64_t tasks = 1;
  Halide::Module module =
      lower_kernel(pipeline, halide_target(target), symbol, [&](const ir::Stmt &nest) {
        loops << nest;
        tasks = count_tasks(nest, pipeline);
        return finish_for_cpu(nest, pipeline.schedule.prefetch_distance);
      });
  module.set_any_strict_float(true);
  order_arguments(module.functions().back());

  const ir::TemporaryFile object(symbol, ".o");
  module.compile({{Halide::OutputFileType::object, object.pathname()}});
  const std::vector<char> bytes = ir::read_entire_file(object.pathname());
  return {{"loops.txt", loops.str()},
          {"tasks.txt", std::to_string(tasks)},
          {"kernel.o", {bytes.begin(), bytes.end()}}};
}

}  // namespace frit
