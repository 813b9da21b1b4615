#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/image.h"
#include "runtime/support/types.h"

// An artifact's plan, as the runtime holds it.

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
  };

  Kind kind = Kind::constant;
  int64_t left = 0;
  int64_t right = 0;
};

enum class Space : uint8_t { input, output, state, weight, constant, prepared, arena };

struct Argument {
  Space space = Space::arena;
  size_t index = 0;       // of an input, output or weight
  Expression offset = 0;  // in bytes
  Expression elements = 0;
};

// How the copy engine sees one of a launch's arguments. Axes are innermost first.
struct TensorMap {
  size_t argument = 0;
  std::string type;       // "b16", "f32", or "tf32" to round as it loads
  Expression offset = 0;  // this and the strides are in bytes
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
struct Grid {
  Expression blocks = 0;
  Expression slack = 0;
  std::vector<size_t> aligned;
  std::vector<TensorMap> maps;
};

// One of a launch's arguments, as lines.
struct LibraryMatrix {
  size_t argument = 0;
  Expression offset = 0;       // in bytes
  Expression stride = 0;       // in elements
  bool is_transposed = false;  // its lines are columns, and not rows
};

// A launch as cuBLASLt can make it, where `slack` is not negative: left · right + bias + addend.
struct LibraryCall {
  const Type *operand_type = nullptr;
  const Type *result_type = nullptr;
  Expression rows = 0;
  Expression depth = 0;
  Expression columns = 0;
  LibraryMatrix left;
  LibraryMatrix right;
  LibraryMatrix result;
  std::optional<LibraryMatrix> bias;
  std::optional<LibraryMatrix> addend;
  Expression slack = 0;
};

struct Launch {
  size_t kernel = 0;
  // Its part of the sequence's arguments.
  size_t first_argument = 0;
  size_t argument_count = 0;
  std::vector<Expression> symbols;
  Expression elements = 0;  // the launch is skipped when this is 0
  std::vector<Grid> grids;
  std::optional<LibraryCall> library;
  // If given, it need wait only for these launches of its sequence.
  std::optional<std::vector<size_t>> after;
  std::string label;  // on CUDA, what a profiler calls it
};

struct Sequence {
  std::vector<Step> steps;
  std::vector<Argument> arguments;
  std::vector<Launch> launches;
  Expression arena_bytes = 0;
};

struct Port {
  std::string name;
  const Type *type = nullptr;
  std::vector<Expression> extents;
  std::vector<std::string> extent_names;  // "384", "seq" or "2*seq"
  Expression bytes = 0;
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
  Sequence sequence;
};

struct Entry {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Symbol> symbols;
  Sequence sequence;
  std::vector<Specialization> specializations;
};

struct Weight {
  std::string name;
  const Type *type = nullptr;
  std::vector<int64_t> extents;
  // The other names that the source model has for it, as for tied weights.
  std::vector<std::string> aliases;
  // Whether anything reads it after `prepare`.
  bool kept = false;

  size_t bytes() const;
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
  bool overlaps = false;
  // If not 0, its one parameter is a count of calls and this many more words of 64 bits. Each call
  // has its first block there, and then its own parameters.
  size_t list_words = 0;
};

struct Kernel {
  std::string symbol;
  void *code = nullptr;             // a function on a CPU, and a cubin or PTX on CUDA
  std::vector<Function> functions;  // on CUDA
};

struct Program {
  std::vector<Kernel> kernels;
  std::vector<Weight> weights;
  std::vector<InitialState> initial_states;
  std::vector<OptionalState> optional_states;
  // Tensors of the source model that were compiled in. Their values follow the `constant_bytes`.
  std::vector<Weight> named_constants;
  const std::byte *constants = nullptr;
  size_t constant_bytes = 0;
  size_t prepared_bytes = 0;
  size_t state_bytes = 0;
  // Where the states that `seeds.h` describes lie, if the model draws random numbers.
  std::optional<size_t> seeds_offset;
  std::optional<size_t> entropy_offset;
  bool uses_library = false;
  Sequence prepare;
  std::vector<Entry> entries;
};

// The plan was written by the compiler that linked this runtime, and so is trusted.
Program read_program(const frit_image_variant &variant);

}  // namespace frit::runtime
