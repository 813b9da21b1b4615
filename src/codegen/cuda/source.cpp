#include "codegen/cuda/source.h"

#include <fmt/format.h>

#include "planner/kernel.h"

namespace frit {

std::string Signature::header(int threads) const {
  // A block of two warps or fewer hides latency by having many loads in flight, not many warps.
  // Promising no more than one block a multiprocessor frees the registers for that.
  const char *blocks = threads <= 64 ? ", 1" : "";
  return fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}) {}(\n    {})", threads,
                     blocks, symbol, fmt::join(declarations, ",\n    "));
}

void Signature::add_buffers_to(ExpressionPrinter &printer) const {
  for (const auto &[name, memory] : buffers) {
    printer.add_memory(name, memory);
  }
}

Signature signature_of(const Graph &kernel, const KernelPipeline &pipeline,
                       const std::string &symbol) {
  Signature signature{.symbol = symbol};
  const auto add = [&](const std::string &type, const std::string &name) {
    signature.declarations.push_back(type + name);
    signature.names.push_back(name);
  };
  // An output may lie over an input, but only an element that is never read again. To the
  // compiler, that is as good as no overlap.
  const auto add_buffer = [&](const Halide::Parameter &buffer, const std::string &port,
                              const char *qualifier) {
    const std::string name = identifier_for(buffer.name());
    add(fmt::format("{}{} *__restrict__ ", qualifier, type_name(buffer.type())), name);
    signature.buffers[buffer.name()] = {
        name, buffer.type(),
        is_aligned(port) ? Memory::Alignment::vector : Memory::Alignment::unknown};
  };
  const std::vector<Value> inputs = kernel.nodes_of(Op::input);
  for (size_t index = 0; index < inputs.size(); ++index) {
    add_buffer(pipeline.inputs[index], kernel[inputs[index]].text("name"), "const ");
  }
  for (size_t index = 0; index < kernel.outputs.size(); ++index) {
    add_buffer(pipeline.outputs[index], kernel.outputs[index].name, "");
  }
  for (const Halide::Param<int> &parameter : pipeline.symbols.parameters()) {
    add("int ", parameter.name());
  }
  add("int *", fault_word);
  return signature;
}

}  // namespace frit
