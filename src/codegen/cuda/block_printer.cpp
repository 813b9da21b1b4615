#include "codegen/cuda/block_printer.h"

#include <fmt/core.h>

#include "codegen/find_nodes.h"
#include "generators/arithmetic.h"

namespace frit {

namespace ir = Halide::Internal;

// Halide has already merged a block's thread loops into one nest, with guards and barriers.
void BlockPrinter::visit(const ir::For *op) {
  const ir::ScopedValue is_in_loop(is_in_own_loop_, op->for_type != ir::ForType::GPUThread);
  if (is_in_own_loop_) {
    StatementPrinter::visit(op);
    return;
  }
  // Halide may make a name unique with a suffix, which has no letter.
  const char axis = op->name.at(op->name.find_last_of("xyz"));
  threads_.at(axis - 'x') = static_cast<int>(constant_bound(op->extent, op->name));
  const Lanes index = {fmt::format("int(threadIdx.{})", axis)};
  expressions().with_variable(op->name, Halide::Int(32), index, [&] {
    const Expr is_used = ir::Variable::make(Halide::Int(32), op->name) < op->extent;
    print(ir::is_const(op->extent) ? op->body : ir::IfThenElse::make(is_used, op->body));
  });
}

void BlockPrinter::visit(const ir::IfThenElse *op) {
  // Halide drops a loop of one step.
  if (!is_in_own_loop_ || !has_call(op->condition, intrinsic::goes_on) || op->else_case.defined()) {
    StatementPrinter::visit(op);
    return;
  }
  writer().line(fmt::format("if (!({})) break;", expressions().print_scalar(op->condition)));
  print(op->then_case);
}

void BlockPrinter::visit(const ir::Allocate *op) {
  if (op->memory_type != Halide::MemoryType::GPUShared) {
    StatementPrinter::visit(op);
    return;
  }
  const std::string name = writer().fresh_name(op->name);
  writer().line(fmt::format("auto *{} = reinterpret_cast<{} *>(frit_shared + {});", name,
                            type_name(op->type), shared_bytes_));
  // Halide joins arrays into one whose name has all of theirs. It rounds the offset of each up to
  // an element, but leaves that out of the whole's size.
  const int64_t gaps = std::max<int64_t>(std::ssize(ir::split_string(op->name, "__")) - 3, 0);
  shared_bytes_ += ((constant_bound(*op) + gaps) * op->type.bytes() + 15) / 16 * 16;
  expressions().add_memory(op->name, {name, op->type, Memory::Alignment::vector});
  print(op->body);
}

void BlockPrinter::visit(const ir::Evaluate *op) {
  if (ir::Call::as_intrinsic(op->value, {ir::Call::gpu_thread_barrier}) != nullptr) {
    writer().line("__syncthreads();");
  } else {
    StatementPrinter::visit(op);
  }
}

}  // namespace frit
