#pragma once

#include "codegen/cpp/scalar_code.h"
#include "codegen/printer/statement_printer.h"

namespace frit {

// Prints a CPU's loop nest, with a pragma for each loop that is parallel, vectorised or unrolled.
// The code uses the variables `team` and `status`.
class OpenMpPrinter : public StatementPrinter {
 public:
  OpenMpPrinter(Writer &writer, ExpressionPrinter &expressions, const LoopKinds &kinds)
      : StatementPrinter(writer, expressions), kinds_(kinds) {}

 private:
  using StatementPrinter::visit;
  void visit(const Halide::Internal::For *op) override;
  void visit(const Halide::Internal::Allocate *op) override;
  void visit(const Halide::Internal::ProducerConsumer *op) override;

  const LoopKinds &kinds_;
  bool is_in_parallel_loop_ = false;
  bool is_in_vector_loop_ = false;
};

}  // namespace frit
