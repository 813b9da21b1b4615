#include "codegen/cuda/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel/ports.h"
#include "schedules/cuda/threads.h"

namespace frit {
namespace {

// A bias or a norm's scale is read late and by every block, so waiting for memory would show.
int64_t prefetched_bytes(const Node &input, const KernelPort &port) {
  constexpr int64_t most = int64_t{32} * 1024;
  const int64_t bytes = (element_count(input.shape) * bytes_of(input.type)).range().max;
  return port.is_fixed && bytes <= most ? bytes : 0;
}

// How many blocks the compiler must leave room for on a multiprocessor, or 0 to let it choose.
int blocks_to_fit(const Grid &grid, int threads) {
  if (grid.registers > 0) {
    return std::max(cuda::multiprocessor_registers / grid.registers / threads, 1);
  }
  // A block of two warps or fewer hides latency by having many loads in flight, not many warps.
  // Promising no more than one block a multiprocessor frees the registers for that.
  return grid.resident == 0 && threads <= 64 ? 1 : grid.resident;
}

std::string attributes_of(const Grid &grid) {
  const int threads = grid.threads[0] * grid.threads[1] * grid.threads[2];
  const int resident = blocks_to_fit(grid, threads);
  return fmt::format(
      "{}__launch_bounds__({}{})",
      grid.cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1) ", grid.cluster) : "", threads,
      resident > 0 ? fmt::format(", {}", resident) : "");
}

std::string with_arguments(const std::string &statement, const std::vector<std::string> &names) {
  return Halide::Internal::replace_all(statement, "ARGUMENTS",
                                       fmt::format("{}", fmt::join(names, ", ")));
}

}  // namespace

// No pointer is `__restrict__` here. That would let the compiler take what it points to for
// constant, and read it before the kernel that writes it has been awaited.
std::string Signature::kernel(const Variant &variant, const std::string &statement) const {
  std::vector<std::string> declarations;
  std::vector<std::string> names;
  for (const Parameter &parameter : parameters) {
    declarations.push_back(parameter.type + parameter.name);
    names.push_back(parameter.name);
  }
  for (const TensorMap &map : variant.grid.maps) {
    declarations.push_back("const __grid_constant__ TensorMap " + map.name);
    names.push_back(map.name);
  }
  Writer writer;
  writer.open(fmt::format("\nextern \"C\" __global__ void {} {}(\n    {})",
                          attributes_of(variant.grid), variant.symbol,
                          fmt::join(declarations, ",\n    ")));
  for (const auto &[type, name, is_written, bytes] : parameters) {
    if (bytes > 0) {
      writer.line(fmt::format("frit_prefetch_weight({}, {});", name, bytes));
    }
  }
  writer.line(with_arguments(statement, names));
  writer.close();
  return writer.text();
}

std::string Signature::list_kernel(const Variant &variant, const std::string &statement) const {
  const size_t count = parameters.size();
  Writer writer;
  writer.line(fmt::format("\nstruct List {{ long long calls, words[{}]; }};\n", list_words));
  writer.open(fmt::format("extern \"C\" __global__ void {} {}(const __grid_constant__ List list)",
                          attributes_of(variant.grid), variant.symbol));
  writer.line(
      fmt::format("const long long *call = frit_own_call(list.words, list.calls, {});", count + 1));
  writer.line("const int frit_block = blockIdx.x - call[0];");
  std::vector<std::string> names;
  for (const Parameter &parameter : parameters) {
    names.push_back(parameter.name);
    writer.line(
        fmt::format("{0}{1} = ({0})call[{2}];", parameter.type, parameter.name, names.size()));
  }
  writer.line(with_arguments(statement, names));
  writer.close();
  return writer.text();
}

void Signature::add_buffers_to(ExpressionPrinter &printer) const {
  for (const auto &[name, memory] : buffers) {
    printer.add_memory(name, memory);
  }
}

Signature signature_of(const Graph &kernel, const KernelPipeline &pipeline,
                       const std::string &symbol) {
  Signature signature{.symbol = symbol};
  bool may_be_empty = false;
  for (Value value = 0; value < kernel.size(); ++value) {
    may_be_empty |= !always_at_most(1, element_count(kernel[value].shape));
  }
  const auto add_buffer = [&](const Halide::Parameter &buffer, const KernelPort &port,
                              bool is_written, int64_t prefetched) {
    const std::string name = identifier_for(buffer.name());
    signature.parameters.push_back(
        {fmt::format("{}{} *", is_written ? "" : "const ", type_name(buffer.type())), name,
         is_written, prefetched});
    signature.buffers[buffer.name()] = {
        name, buffer.type(),
        port.is_aligned ? Memory::Alignment::vector : Memory::Alignment::unknown, !may_be_empty};
  };
  const std::vector<Value> inputs = kernel.nodes_of(Op::input);
  const std::vector<KernelPort> ports = ports_of_kernel(kernel);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Node &input = kernel[inputs[index]];
    add_buffer(pipeline.inputs[index], ports[index], /*is_written=*/false,
               prefetched_bytes(input, ports[index]));
  }
  for (size_t index = 0; index < kernel.outputs.size(); ++index) {
    add_buffer(pipeline.outputs[index], ports[inputs.size() + index], /*is_written=*/true, 0);
  }
  for (const Halide::Param<int> &parameter : pipeline.symbols.parameters()) {
    signature.parameters.push_back({"int ", parameter.name()});
  }
  signature.parameters.push_back({"int *", fault_word, /*is_written=*/true});
  return signature;
}

}  // namespace frit
