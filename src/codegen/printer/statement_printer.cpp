#include "codegen/printer/statement_printer.h"

#include "ir/error.h"

namespace frit {

namespace ir = Halide::Internal;

int64_t constant_bound(const Expr &size, const std::string &what) {
  const Expr bound = ir::find_constant_bound(size, ir::Direction::Upper);
  const auto value = bound.defined() ? ir::as_const_int(bound) : std::nullopt;
  if (!value) {
    fail("the schedule gives '{}' a size with no constant bound", what);
  }
  return std::max<int64_t>(*value, 1);
}

int64_t constant_bound(const ir::Allocate &allocation) {
  int64_t count = 1;
  for (const Expr &extent : allocation.extents) {
    count *= constant_bound(extent, allocation.name);
  }
  return count + allocation.padding;
}

void StatementPrinter::visit(const ir::LetStmt *op) {
  expressions_.with_variable(op->name, op->value.type(), expressions_.print(op->value),
                             [&] { print(op->body); });
}

void StatementPrinter::visit(const ir::For *op) {
  if (op->for_type != ir::ForType::Serial) {
    fail("the loop '{}' is of a kind that cannot run there", op->name);
  }
  print_loop(*op);
}

void StatementPrinter::print_loop(const ir::For &loop, const std::string &pragma) {
  const std::string index = writer_.fresh_name(loop.name);
  const std::string first = bare(expressions_.print_scalar(loop.min));
  const std::string end = expressions_.print_scalar(ir::simplify(loop.min + loop.extent));
  if (!pragma.empty()) {
    writer_.line("#pragma " + pragma);
  }
  writer_.open(fmt::format("for (int {0} = {1}; {0} < {2}; ++{0})", index, first, end));
  expressions_.with_variable(loop.name, Halide::Int(32), {index}, [&] { print(loop.body); });
  writer_.close();
}

void StatementPrinter::visit(const ir::IfThenElse *op) {
  writer_.open(fmt::format("if ({})", bare(expressions_.print_scalar(op->condition))));
  print(op->then_case);
  writer_.close();
  if (op->else_case.defined()) {
    writer_.open("else");
    print(op->else_case);
    writer_.close();
  }
}

void StatementPrinter::visit(const ir::Allocate *op) {
  const std::string name = writer_.fresh_name(op->name);
  writer_.line(fmt::format("{} {}[{}];", type_name(op->type), name, constant_bound(*op)));
  expressions_.add_memory(op->name, {name, op->type});
  print(op->body);
}

void StatementPrinter::visit(const ir::Evaluate *op) {
  if (!ir::is_const(op->value)) {
    writer_.line(expressions_.print_scalar(op->value) + ";");
  }
}

}  // namespace frit
