#include "codegen/cuda/statement_printer.h"

#include "ir/error.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

int64_t constant_bound(const Expr &size, const std::string &what) {
  const Expr bound = ir::find_constant_bound(size, ir::Direction::Upper);
  const auto value = bound.defined() ? ir::as_const_int(bound) : std::nullopt;
  if (!value) {
    fail("the schedule gives '{}' a size with no constant bound", what);
  }
  return std::max<int64_t>(*value, 1);
}

}  // namespace

void StatementPrinter::visit(const ir::LetStmt *op) {
  expressions_.with_variable(op->name, op->value.type(), expressions_.print(op->value),
                             [&] { print(op->body); });
}

void StatementPrinter::visit(const ir::For *op) {
  if (op->for_type == ir::ForType::GPUThread) {
    print_thread_loop(*op);
    return;
  }
  if (op->for_type != ir::ForType::Serial) {
    fail("the loop '{}' is of a kind that cannot run inside a block", op->name);
  }
  const std::string index = writer_.fresh_name(op->name);
  const std::string first = expressions_.print_scalar(op->min);
  const std::string end = expressions_.print_scalar(ir::simplify(op->min + op->extent));
  writer_.open(fmt::format("for (int {0} = {1}; {0} < {2}; ++{0})", index, first, end));
  expressions_.with_variable(op->name, Halide::Int(32), {index}, [&] { print(op->body); });
  writer_.close();
}

// Halide has already merged a block's thread loops into one nest, with guards and barriers.
void StatementPrinter::print_thread_loop(const ir::For &loop) {
  const char axis = loop.name.back();
  const int64_t count = constant_bound(loop.extent, loop.name);
  threads_.at(axis - 'x') = static_cast<int>(count);
  const Lanes index = {fmt::format("int(threadIdx.{})", axis)};
  expressions_.with_variable(loop.name, Halide::Int(32), index, [&] {
    const Expr is_used = ir::Variable::make(Halide::Int(32), loop.name) < loop.extent;
    print(ir::is_const(loop.extent) ? loop.body : ir::IfThenElse::make(is_used, loop.body));
  });
}

void StatementPrinter::visit(const ir::IfThenElse *op) {
  writer_.open(fmt::format("if ({})", expressions_.print_scalar(op->condition)));
  print(op->then_case);
  writer_.close();
  if (op->else_case.defined()) {
    writer_.open("else");
    print(op->else_case);
    writer_.close();
  }
}

void StatementPrinter::visit(const ir::Allocate *op) {
  int64_t count = 1;
  for (const Expr &extent : op->extents) {
    count *= constant_bound(extent, op->name);
  }
  count += op->padding;
  const std::string name = writer_.fresh_name(op->name);
  const std::string type = type_name(op->type);
  if (op->memory_type == Halide::MemoryType::GPUShared) {
    writer_.line(fmt::format("auto *{} = reinterpret_cast<{} *>(frit_shared + {});", name, type,
                             shared_bytes_));
    shared_bytes_ += (count * op->type.bytes() + 15) / 16 * 16;
  } else {
    writer_.line(fmt::format("{} {}[{}];", type, name, count));
  }
  expressions_.add_memory(op->name, {name, op->type});
  print(op->body);
}

void StatementPrinter::visit(const ir::Evaluate *op) {
  if (ir::Call::as_intrinsic(op->value, {ir::Call::gpu_thread_barrier}) != nullptr) {
    writer_.line("__syncthreads();");
  } else if (!ir::is_const(op->value)) {
    writer_.line(expressions_.print_scalar(op->value) + ";");
  }
}

}  // namespace frit
