#pragma once

#include <string>
#include <vector>

#include "codegen/pipeline.h"
#include "codegen/printer/expression_printer.h"

namespace frit {

// Of 64 bits: about as many as a launch's parameters can hold.
constexpr int list_words = 4000;

// One of a kernel's functions. A call runs the first whose grid suits it.
struct Variant {
  std::string symbol;
  Grid grid;
  bool takes_list = false;  // of calls, in place of one call's parameters
};

// A kernel as CUDA C++, and how to launch it.
struct CudaSource {
  std::string loops;  // Halide's statements, which it was printed from
  std::string text;
  std::vector<Variant> variants;
};

// The parameters that all of a kernel's variants have.
struct Signature {
  struct Parameter {
    std::string type;
    std::string name;
    bool is_written = false;
    int64_t prefetched_bytes = 0;
  };

  std::string symbol;
  std::vector<Parameter> parameters;
  std::map<std::string, Memory> buffers;  // by Halide's names

  // The variant's function, which does `statement` with its parameters in place of "ARGUMENTS".
  std::string kernel(const Variant &variant, const std::string &statement) const;
  // The same for a variant that takes a list, where `frit_block` counts from the start of its call.
  std::string list_kernel(const Variant &variant, const std::string &statement) const;
  void add_buffers_to(ExpressionPrinter &printer) const;
};

Signature signature_of(const Graph &kernel, const KernelPipeline &pipeline,
                       const std::string &symbol);

}  // namespace frit
