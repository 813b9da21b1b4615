#pragma once

#include <Halide.h>

#include <array>

#include "codegen/cuda/expression_printer.h"

namespace frit {

// Prints the statements that one block of threads runs, and notes what launching them takes.
class StatementPrinter : private Halide::Internal::IRVisitor {
 public:
  StatementPrinter(Writer &writer, ExpressionPrinter &expressions)
      : writer_(writer), expressions_(expressions) {}

  void print(const Halide::Internal::Stmt &statement) { statement.accept(this); }

  const std::array<int, 3> &threads() const { return threads_; }
  int64_t shared_bytes() const { return shared_bytes_; }

 private:
  using IRVisitor::visit;
  void visit(const Halide::Internal::LetStmt *op) override;
  void visit(const Halide::Internal::For *op) override;
  void visit(const Halide::Internal::IfThenElse *op) override;
  void visit(const Halide::Internal::Allocate *op) override;
  void visit(const Halide::Internal::Store *op) override { expressions_.print_store(*op); }
  void visit(const Halide::Internal::Evaluate *op) override;

  void print_thread_loop(const Halide::Internal::For &loop);

  Writer &writer_;
  ExpressionPrinter &expressions_;
  std::array<int, 3> threads_ = {1, 1, 1};
  int64_t shared_bytes_ = 0;
};

}  // namespace frit
