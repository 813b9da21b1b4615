#pragma once

#include <array>

#include "codegen/printer/statement_printer.h"

namespace frit {

// Prints the statements that one block of threads runs, and notes what launching them takes.
class BlockPrinter : public StatementPrinter {
 public:
  using StatementPrinter::StatementPrinter;

  const std::array<int, 3> &threads() const { return threads_; }
  int64_t shared_bytes() const { return shared_bytes_; }

 private:
  using StatementPrinter::visit;
  void visit(const Halide::Internal::For *op) override;
  void visit(const Halide::Internal::IfThenElse *op) override;
  void visit(const Halide::Internal::Allocate *op) override;
  void visit(const Halide::Internal::Evaluate *op) override;

  std::array<int, 3> threads_ = {1, 1, 1};
  int64_t shared_bytes_ = 0;
  bool is_in_own_loop_ = false;  // one that a thread runs by itself
};

}  // namespace frit
