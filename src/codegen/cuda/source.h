#pragma once

#include <array>
#include <string>
#include <vector>

#include "codegen/pipeline.h"
#include "codegen/printer/expression_printer.h"

namespace frit {

// A kernel as CUDA C++, and how to launch it.
struct CudaSource {
  std::string loops;  // Halide's statements, which it was printed from
  std::string text;
  Dim blocks;
  std::array<int, 3> threads = {1, 1, 1};
  int64_t shared_bytes = 0;
};

// A kernel's parameters.
struct Signature {
  std::string symbol;
  std::vector<std::string> declarations;
  std::vector<std::string> names;
  std::map<std::string, Memory> buffers;  // by Halide's names

  // The kernel's first line, without its brace.
  std::string header(int threads) const;
  void add_buffers_to(ExpressionPrinter &printer) const;
};

Signature signature_of(const Graph &kernel, const KernelPipeline &pipeline,
                       const std::string &symbol);

}  // namespace frit
