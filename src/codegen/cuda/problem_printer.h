#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "codegen/cuda/inline.h"
#include "codegen/cuda/source.h"

namespace frit {

// Prints the `Problem` of a tensor-core template: a struct of the kernel's arguments, whose methods
// are the group's own expressions. A method handles one piece, a few neighbouring elements, of one
// row of one batch.
class ProblemPrinter {
 public:
  ProblemPrinter(const KernelPipeline &pipeline, const Signature &signature,
                 const TensorCoreTemplate &tiles, const std::string &name);

  void constant(const std::string &name, int64_t value);
  void constant(const std::string &name, float value);
  void extent(const std::string &name, const Dim &value);
  // `name(batch)` gives `value`, a Dim over an operand's axes, or a pointer that far into an input.
  void origin(const std::string &name, const Dim &value);
  // Of the element of that input from which `value` comes.
  void address(const std::string &name, const Expr &value, size_t input);
  void pointer(const std::string &name, size_t input, const Dim &value);

  // The position of an element within its piece.
  static Expr lane();
  // The arguments of a method, as Halide sees them.
  static Expr element(int lanes);
  static Expr row();
  // `inner`, then the batch's indices.
  std::vector<Expr> batched(std::vector<Expr> inner) const;

  // `name(destination, piece, row, batch)` fetches a piece of an operand into shared memory.
  void copy(const std::string &name, const Expr &operand, int lanes);
  // `name(floats, piece, row, batch)` computes a piece of `value`.
  void floats(const std::string &name, const Expr &value, int lanes);
  void function(const std::string &head, const Expr &value);
  // `finish(sums, of_column, of_row, piece, row, batch)` computes and stores a piece of the
  // outputs, with the piece at `sums` as the value of `accumulator`, and the next as that of a twin
  // matmul. `fetch(extras, piece, row, batch)` loads what else it reads: `ColumnExtras`, which all
  // rows share, or `RowExtras`. With `strip_sums`, `fetch_terms(floats, sums, ...)` gives a piece
  // of the terms of each, and `store_strip(floats, piece, strip, batch)` stores their totals.
  void epilogue(const Func &accumulator, int lanes);

  // Ends the struct, and gives its text.
  std::string close();
  const std::set<std::string> &tested() const { return expressions_.tested(); }
  std::string loops() const { return loops_.str(); }

 private:
  void open_method(const std::string &head);
  Expr at_batch(const Dim &value) const;
  void print_fetch(const std::vector<Expr> &loads, int lanes, bool by_row);
  void print_piece(const Halide::Internal::Stmt &piece);
  bool print_async_copy(const Expr &value, int lanes);

  const KernelPipeline &pipeline_;
  ElementType operands_;
  Writer writer_;
  ExpressionPrinter expressions_{writer_};
  std::ostringstream loops_;
};

}  // namespace frit
