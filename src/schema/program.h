#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "schema/control.h"
#include "schema/space.h"
#include "schema/types.h"

// What an artifact executes: a tree of commands. The compiler writes these structs, and the runtime
// and the tools read them, by way of `program_json.h`.

namespace frit::runtime {

// Every integer that may depend on the inputs' shapes is a position in a list of steps. Each step
// uses only earlier ones, so one pass evaluates them all.
using Expression = size_t;

struct Step {
  enum class Kind : uint8_t {
    constant,  // `left`
    extent,    // of axis `right` of input `left`
    add,
    multiply,
    quotient,  // rounds down, and is 0 if the divisor is
    minimum,
    maximum,
    bound,  // symbol `left` of those that the call binds
  };

  Kind kind = Kind::constant;
  int64_t left = 0;
  int64_t right = 0;
};

struct Argument {
  Space space = Space::arena;
  size_t index = 0;       // of an input, output or weight
  Expression offset = 0;  // in bytes
  Expression elements = 0;
};

// How TMA sees one of a kernel's inputs. Axes are innermost first.
struct TensorMap {
  size_t input = 0;
  std::string type = "b16";  // or "f32", or "tf32" to round as it loads
  Expression offset = 0;     // this and the strides are in bytes
  std::vector<Expression> extents;
  std::vector<Expression> strides;
  std::vector<uint32_t> box;
  // Of a convolution's window, if it has one.
  std::vector<int> lower;
  std::vector<int> upper;
  std::vector<uint32_t> steps;
};

// How one of a CUDA kernel's functions is launched. A call runs the first whose `slack` is not
// negative, and whose `aligned` arguments start on 16-byte boundaries.
struct KernelVariant {
  Expression blocks = 0;
  Expression slack = 0;
  std::vector<size_t> aligned;
  std::vector<TensorMap> maps;
};

// left · right + bias + addend, in the arguments of a command. A `Size` is a Dim in the compiler.
template <typename Size>
struct Gemm {
  // As lines that start on 16-byte boundaries if the argument does.
  struct Matrix {
    size_t argument = 0;
    Size offset = 0;             // in bytes
    Size stride = 0;             // between lines, in elements
    bool is_transposed = false;  // its lines are columns, and not rows
  };

  ElementType operand_type = ElementType::bf16;
  ElementType result_type = ElementType::bf16;
  Size rows = 0;
  Size depth = 0;
  Size columns = 0;
  Matrix left;
  Matrix right;
  Matrix result;
  std::optional<Matrix> bias;    // one row
  std::optional<Matrix> addend;  // laid out as the result is
  Size slack = 0;                // the library is asked only at sizes where this is not negative
};

// Runs one of the program's kernels.
struct Launch {
  static constexpr std::string_view kind = "launch";

  size_t kernel = 0;
  std::vector<Expression> symbols;
  std::vector<KernelVariant> variants;  // on CUDA
};

// Has a vendor's library do the work: cuBLASLt.
struct ExternCall {
  static constexpr std::string_view kind = "extern_call";

  Gemm<Expression> gemm;
  Launch otherwise;  // for the sizes and pointers that the library does not take
};

using Action = std::variant<Launch, ExternCall>;

struct Command {
  Action action;
  // Its part of the sequence's arguments: the buffers that it reads, then those that it writes.
  size_t first_argument = 0;
  size_t argument_count = 0;
  Expression elements = 0;  // it is skipped when this is 0
  // If given, it need wait only for these commands of its sequence, and runs beside the others.
  std::optional<std::vector<size_t>> after;
  std::string label;  // on CUDA, what a profiler calls it

  // The launch that can do its work.
  const Launch &launch() const {
    const auto *call = std::get_if<ExternCall>(&action);
    return call != nullptr ? call->otherwise : std::get<Launch>(action);
  }
};

struct Sequence {
  std::vector<Step> steps;
  std::vector<Argument> arguments;
  std::vector<Command> commands;
  Expression arena_bytes = 0;
  std::vector<Reservation<Expression>> reservations;
  // These follow the commands, with the values that the steps had before those.
  std::vector<Control<Expression>> controls;

  std::span<const Argument> arguments_of(const Command &command) const {
    return std::span(arguments).subspan(command.first_argument, command.argument_count);
  }
};

struct Port {
  std::string name;
  ElementType type = ElementType::f32;
  std::vector<Expression> extents;
  std::vector<std::string> extent_names;  // "384", "seq" or "2*seq"
  Expression bytes = 0;
  // Of an output whose shape the data decide: what the inputs' shapes allow.
  std::vector<Expression> largest_extents;
};

// A named dimension, whose value follows from one axis of one input.
struct Symbol {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  size_t input = 0;
  size_t axis = 0;
  Expression value = 0;
};

// What runs in place of an entry's sequence when some of its symbols have certain values.
struct Specialization {
  std::vector<std::pair<Expression, int64_t>> sizes;  // expressions of the entry's sequence
  std::vector<Port> outputs;
  ControlFlow<Sequence> flow;
  Sequence sequence;
};

struct Entry {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Symbol> symbols;
  ControlFlow<Sequence> flow;
  Sequence sequence;
  std::vector<Specialization> specializations;
};

struct Weight {
  std::string name;
  ElementType type = ElementType::f32;
  std::vector<int64_t> extents;
  // The other names that the source model has for it, as for tied weights.
  std::vector<std::string> aliases;
  // Whether anything reads it after `prepare`.
  bool kept = false;

  size_t bytes() const {
    size_t bits = info_of(type).bits;
    for (const int64_t extent : extents) {
      bits *= extent;
    }
    return (bits + 7) / 8;
  }
};

// A state that starts as zeros, unless the weights have a tensor for it.
struct OptionalState {
  Weight tensor;
  size_t offset = 0;
};

// Copies a weight into the state, whose other bytes start as zeros.
struct InitialState {
  size_t weight = 0;
  size_t offset = 0;
  size_t bytes = 0;
};

struct Function {
  std::string symbol;
  std::array<unsigned, 3> threads = {};
  unsigned shared_bytes = 0;
  // If not 0, its blocks loop over the work, and a multiprocessor needs no more than this many.
  unsigned resident = 0;
  // Whether it waits for the kernel before it by itself, and so may be started early.
  bool uses_pdl = false;
  // If not 0, its one parameter is a count of calls and this many more words of 64 bits. Each call
  // has its first block there, and then its own parameters.
  size_t multi_tensor_words = 0;
};

struct Kernel {
  std::string symbol;
  std::vector<Function> functions;  // on CUDA, one for each variant
  void *code = nullptr;             // once loaded: a function on a CPU, and a cubin or PTX on CUDA
};

struct Program {
  std::vector<Kernel> kernels;
  std::vector<Weight> weights;
  std::vector<InitialState> initial_states;
  std::vector<OptionalState> optional_states;
  // Tensors of the source model that were compiled in. Their values follow the `constant_bytes`.
  std::vector<Weight> named_constants;
  const std::byte *constants = nullptr;  // once loaded
  size_t constant_bytes = 0;
  size_t prepared_bytes = 0;
  size_t state_bytes = 0;
  // Where the states that `runtime/seeds.h` describes lie, if the model draws random numbers.
  std::optional<size_t> seeds_offset;
  std::optional<size_t> entropy_offset;
  bool has_extern_calls = false;
  uint64_t collectives_digest = 0;  // of all that the ranks must have in common
  Sequence prepare;
  std::vector<Entry> entries;
};

}  // namespace frit::runtime
