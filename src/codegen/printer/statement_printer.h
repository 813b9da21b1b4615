#pragma once

#include <Halide.h>

#include "codegen/printer/expression_printer.h"

namespace frit {

// Prints the statements that one thread runs, as C++. A target adds its own kinds of loop and of
// memory by overriding.
class StatementPrinter : protected Halide::Internal::IRVisitor {
 public:
  StatementPrinter(Writer &writer, ExpressionPrinter &expressions)
      : writer_(writer), expressions_(expressions) {}

  void print(const Halide::Internal::Stmt &statement) { statement.accept(this); }

 protected:
  using IRVisitor::visit;
  void visit(const Halide::Internal::LetStmt *op) override;
  void visit(const Halide::Internal::For *op) override;
  void visit(const Halide::Internal::IfThenElse *op) override;
  void visit(const Halide::Internal::Allocate *op) override;
  void visit(const Halide::Internal::Store *op) override { expressions_.print_store(*op); }
  void visit(const Halide::Internal::Evaluate *op) override;

  // A plain loop, whatever its kind, under `pragma` if there is one.
  void print_loop(const Halide::Internal::For &loop, const std::string &pragma = "");

  Writer &writer() const { return writer_; }
  ExpressionPrinter &expressions() const { return expressions_; }

 private:
  Writer &writer_;
  ExpressionPrinter &expressions_;
};

// The most that a size can be, and at least 1. Throws, naming `what`, if it has no bound.
int64_t constant_bound(const Expr &size, const std::string &what);
// The same for an allocation's elements.
int64_t constant_bound(const Halide::Internal::Allocate &allocation);

}  // namespace frit
