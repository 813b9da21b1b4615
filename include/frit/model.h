#pragma once

// Describes a model in C++. docs/builder.md is the manual.
//
//   FRIT_MODEL(frit::Builder &model) {
//     auto x = model.input("x", frit::f32, {model.dim("rows", 1, 32), 64});
//     model.output("y", model.activation("act", model.linear("up", x, 256), "gelu"));
//   }

#include <map>
#include <source_location>
#include <variant>

#include "frit/plugin.h"

#define FRIT_MODEL(builder)                        \
  static void frit_describe_model(builder);        \
  FRIT_REGISTER("model", "", &frit_describe_model) \
  static void frit_describe_model(builder)

namespace frit::api {

enum Type : uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  f8e4m3,
  f8e5m2
};

// The line that made a call, which its errors name. Leave it out.
struct Caller {
  Caller(std::source_location at = std::source_location::current())  // NOLINT(*-explicit-*)
      : at(at) {}

  std::source_location at;
};

// A tensor of the model. Axes may count from the end. Views cost no kernel.
class Array {
 public:
  Type type() const;
  Shape shape() const;
  Dim extent(int axis, Caller = {}) const;

  Array reshape(const Shape &shape, Caller = {}) const;
  // Axis k of the result is axis `order[k]` of this.
  Array transpose(const std::vector<int64_t> &order, Caller = {}) const;
  Array slice(int axis, const Dim &start, const Dim &extent, Caller = {}) const;
  Array cast(Type type, Caller = {}) const;

 private:
  friend struct Bridge;
  struct State;
  Array() = default;
  std::shared_ptr<const State> state_;
};

// An array, or a number that takes the type of the array beside it.
struct Operand {
  Operand(Array array, Caller caller = {})  // NOLINT(*-explicit-*)
      : value(std::move(array)), caller(caller) {}
  Operand(double number, Caller caller = {})  // NOLINT(*-explicit-*)
      : value(number), caller(caller) {}

  std::variant<Array, double> value;
  Caller caller;
};

// These broadcast as NumPy does, and promote types as PyTorch does.
Array operator+(const Operand &left, const Operand &right);
Array operator-(const Operand &left, const Operand &right);
Array operator*(const Operand &left, const Operand &right);
Array operator/(const Operand &left, const Operand &right);

struct LinearOptions {
  bool bias = true;
  bool transposed = false;  // the weight is [depth, features], as GPT-2's are
};

// Each list has one entry a position axis. All but `size` may be left out.
struct WindowOptions {
  std::vector<int64_t> size;
  std::vector<int64_t> stride = {};
  std::vector<int64_t> padding = {};  // on both sides
  std::vector<int64_t> dilation = {};
};

struct ConvolutionOptions {
  int64_t groups = 1;
  bool bias = true;
};

struct AttentionOptions {
  bool causal = false;
  std::optional<Array> mask = {};  // added to the scores; a boolean one is true where a key is seen
  std::optional<double> scale = {};  // 1 / sqrt(depth) if not given
};

// Values for the GeneratorParams of a user's layer.
using Parameters = std::map<std::string, std::variant<double, std::string>>;

// A layer takes its name first. Its weights are NAME.weight and NAME.bias, in PyTorch's layouts.
class Builder {
 public:
  using Name = const std::string &;

  // `--dim` overrides the range.
  Dim dim(Name name, int64_t min, int64_t max, Caller = {});
  Array input(Name name, Type type, const Shape &shape, Caller = {});
  void output(Name name, const Array &x, Caller = {});
  Array weight(Name name, Type type, const Shape &shape, Caller = {});
  // The i64 numbers from 0 up to `count`.
  Array arange(const Dim &count, Caller = {});

  // Takes the values that a safetensors file has of the model's weights into the artifact.
  void load_weights(const std::string &file, Caller = {});
  // Adds an ONNX file's inputs, nodes and weights, but not its outputs.
  void import_onnx(const std::string &file, Caller = {});
  // An input or an output of a file that was imported.
  Array imported(Name name, Caller = {});

  Array linear(Name name, const Array &x, int64_t features, LinearOptions = {}, Caller = {});
  Array matmul(Name name, const Array &left, const Array &right, Caller = {});
  Array embedding(Name name, const Array &ids, int64_t rows, int64_t features, Type type = f32,
                  Caller = {});
  // "relu", "silu", or a function of the op table: "gelu", "gelu_tanh", "tanh", "exp", "sqrt"...
  Array activation(Name name, const Array &x, const std::string &function, Caller = {});
  Array concat(Name name, const std::vector<Array> &parts, int axis, Caller = {});
  // These two drop the axis.
  Array sum(Name name, const Array &x, int axis, Caller = {});
  Array mean(Name name, const Array &x, int axis, Caller = {});

  // Along the last axis.
  Array softmax(Name name, const Array &x, Caller = {});
  Array layer_norm(Name name, const Array &x, double epsilon = 1e-5, Caller = {});
  Array rms_norm(Name name, const Array &x, double epsilon = 1e-6, Caller = {});

  // Of [batch, channels, positions...]. A batch norm has NAME.running_mean and NAME.running_var
  // too.
  Array convolution(Name name, const Array &x, int64_t filters, const WindowOptions &window,
                    ConvolutionOptions = {}, Caller = {});
  Array transposed_convolution(Name name, const Array &x, int64_t filters,
                               const WindowOptions &window, ConvolutionOptions = {},
                               const std::vector<int64_t> &output_padding = {}, Caller = {});
  Array max_pool(Name name, const Array &x, const WindowOptions &window, Caller = {});
  Array average_pool(Name name, const Array &x, const WindowOptions &window, Caller = {});
  Array batch_norm(Name name, const Array &x, double epsilon = 1e-5, Caller = {});
  Array group_norm(Name name, const Array &x, int64_t groups, double epsilon = 1e-5, Caller = {});

  // Of [..., heads, positions, depth]. RoPE pairs the two halves of the depth, as Llama does, and
  // `positions` has one number a position. Keys and values may have fewer heads than queries.
  Array rope(Name name, const Array &x, const Array &positions, double base = 10000, Caller = {});
  Array attention(Name name, const Array &queries, const Array &keys, const Array &values,
                  const AttentionOptions & = {}, Caller = {});

  // The layer that FRIT_LAYER registered as `type`: its only output, or all of them.
  Array layer(Name name, Name type, const std::vector<Array> &inputs, const Parameters & = {},
              Caller = {});
  std::vector<Array> layer_outputs(Name name, Name type, const std::vector<Array> &inputs,
                                   const Parameters & = {}, Caller = {});

  // On `backend`, the layer's kernel takes the schedule that FRIT_SCHEDULE registered.
  void schedule(Name layer, Backend backend, Name schedule, Caller = {});
  // The layer's result goes through memory.
  void boundary_after(Name layer, Caller = {});
  // The layers share a kernel, whatever that is estimated to cost. The compile fails if they
  // cannot.
  void fuse(const std::vector<std::string> &layers, Caller = {});
  // These two change nothing, and fail the compile if they do not hold.
  void require_fused(const std::vector<std::string> &layers, Caller = {});
  void require_kernels_at_most(int count, Caller = {});

  struct State;
  explicit Builder(State &state) : state_(state) {}

 private:
  State &state_;
};

}  // namespace frit::api
