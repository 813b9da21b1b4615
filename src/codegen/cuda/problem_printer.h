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
  ProblemPrinter(const KernelPipeline &pipeline, const Signature &signature);

  void constant(const std::string &name, int64_t value);
  void extent(const std::string &name, const Dim &value);

  // The position of an element within its piece.
  static Expr lane();
  // The arguments of a method, as Halide sees them.
  static Expr element(int lanes);
  static Expr row();
  // `inner`, then the batch's indices.
  std::vector<Expr> batched(std::vector<Expr> inner) const;

  // `name(destination, piece, row, batch)` fetches a piece of an operand into shared memory.
  void copy(const std::string &name, const Expr &operand, int lanes);
  // `name(parameters..., piece, row, batch)` returns `value`, where a piece is one element.
  void function(const std::string &name, const std::string &parameters, const Expr &value);
  // `finish(sums, parameters..., piece, row, batch)` computes and stores a piece of the outputs,
  // with the piece at `sums` as the value of `accumulator`.
  void finish(const std::string &parameters, const Func &accumulator, Holes holes, int lanes);

  // Closes the struct, and adds the kernel that runs `template_name` on it.
  CudaSource assemble(const std::string &template_name, const char *template_source, int threads);

 private:
  void open_method(const std::string &head);
  void print_piece(const Halide::Internal::Stmt &piece);
  bool print_async_copy(const Expr &value, int lanes);

  const KernelPipeline &pipeline_;
  const Signature &signature_;
  ElementType operands_;
  Writer writer_;
  ExpressionPrinter expressions_{writer_};
  std::ostringstream loops_;
};

}  // namespace frit
