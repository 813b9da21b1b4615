#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/builder.h"
#include "ir/fault.h"
#include "ir/index_map.h"

// Operations on arrays. They broadcast as NumPy does, promote types as PyTorch does, and take axes
// that may count from the end. Each is spelled in the primitives, in the form that passes expect.

namespace frit {

using Axes = std::vector<int64_t>;

// Views, and joins (layers/views.cpp).

// Element [$0, $1, ...] is that of `x` at `indices`, which must be in bounds.
Array reindex(const Array &x, const Shape &shape, const Indices &indices);
Array reshape(const Array &x, const Shape &shape);
// Axis k of the result is axis `permutation[k]` of `x`.
Array transpose(const Array &x, const Axes &permutation);
Array move_axis(const Array &x, int64_t from, int64_t to);
Array broadcast(const Array &x, const Shape &shape);
// `extent` elements along `axis`: those at `start`, `start + step`, and so on.
Array slice(const Array &x, int64_t axis, const Dim &start, const Dim &extent, int64_t step = 1);
Array tile(const Array &x, const Shape &repeats);
Array concat(const std::vector<Array> &parts, int64_t axis);

// Elementwise (layers/elementwise.cpp).

// An array, or a number that takes the type of the array beside it. A real number beside integers
// makes them f32.
using Operand = std::variant<Array, int, double>;

ElementType promoted(ElementType left, ElementType right);
// What is too large for a float of 8 bits becomes infinite, or NaN if that has no infinity.
Array cast(const Array &x, ElementType type);
// The same, but that becomes its largest number.
Array saturating_cast(const Array &x, ElementType type);
// Into or out of a step on bf16 that is spelled in f32, which then rounds no more often than an op.
// Float16 is cast as ever, since its overflows must show.
Array step_cast(const Array &x, ElementType type);
// Narrower floats as f32, and any other type as it is.
Array widened(const Array &x);

// Any map op. An op on real numbers takes integers as f32.
Array unary(Op op, const Array &x);
Array binary(Op op, const Operand &left, const Operand &right);
Array select(const Array &condition, const Operand &if_true, const Operand &if_false);

Array operator-(const Array &x);
Array operator+(const Operand &left, const Operand &right);
Array operator-(const Operand &left, const Operand &right);
Array operator*(const Operand &left, const Operand &right);
// Integers truncate.
Array operator/(const Operand &left, const Operand &right);
Array operator~(const Array &x);
Array operator&(const Array &left, const Array &right);
Array operator|(const Array &left, const Array &right);
Array equal(const Operand &left, const Operand &right);
Array less(const Operand &left, const Operand &right);
Array less_equal(const Operand &left, const Operand &right);
Array minimum(const Operand &left, const Operand &right);
Array maximum(const Operand &left, const Operand &right);
Array power(const Array &base, const Operand &exponent);
// The remainder with the sign of the divisor, as Python's % gives it.
Array modulo(const Array &dividend, const Array &divisor);
// Of integers. A count that is negative, or not under the type's width, shifts every bit out.
Array shift_left(const Array &x, const Array &count);
Array shift_right(const Array &x, const Array &count);
Array sign(const Array &x);
Array is_nan(const Array &x);
// `x`. Wherever `condition` is false the call fails, whether or not anything reads that element.
Array check(const Array &x, const Array &condition, Fault fault);

// Elementary functions of floats (layers/elementary.cpp).

// By the C library's name: tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh, expm1 or log1p.
Array elementary(const std::string &name, const Array &x);
// These two keep their digits near 0. The second takes a finite x.
Array exp_minus_one(const Array &x);
Array log_one_plus(const Array &x);

// Activations (layers/activations.cpp). GELU, tanh and sigmoid are `unary` ops.

Array relu(const Array &x);
Array leaky_relu(const Array &x, const Operand &slope);
// x where it is positive, and else alpha * (exp(x / width) - 1).
Array elu(const Array &x, double alpha = 1, double width = 1);
// x * sigmoid(slope * x). With a slope of 1 it is SiLU.
Array swish(const Array &x, double slope = 1);
// slope * x + offset, kept between 0 and 1.
Array hard_sigmoid(const Array &x, double slope = 1.0 / 6, double offset = 0.5);
Array hard_swish(const Array &x);
Array softplus(const Array &x);
// x * tanh(softplus(x)).
Array mish(const Array &x);

// Padding and indexing (layers/indexing.cpp).

enum class PadMode : uint8_t { edge, reflect, wrap };

// `before` and `after` have one entry an axis. A negative one removes elements.
Array pad(const Array &x, const Shape &before, const Shape &after, const Operand &value);
Array pad(const Array &x, const Shape &before, const Shape &after, PadMode mode);

// For an op that takes no negative index. One that is refused becomes `extent`, where nothing is
// written.
Array counted_from_start(const Array &indices, const Dim &extent);

// In all of these, a negative index counts from the end, and one out of range fails the call.
// A `combine` is `Op::add`, `multiply`, `minimum` or `maximum`; with none, a scatter replaces.

// NumPy's take: the axes of `indices` stand in place of `axis`.
Array take(const Array &x, const Array &indices, int64_t axis);
// The part of `x` at one index of `axis`, without that axis.
Array take(const Array &x, const Dim &index, int64_t axis);
// Element i is that of `x` at i with `axis` replaced by element i of `indices`.
Array gather(const Array &x, const Array &indices, int64_t axis);
Array scatter(const Array &x, const Array &indices, const Array &updates, int64_t axis,
              std::optional<Op> combine = {});
// Each row of `points` holds an index for some leading axes of `x`, after `batch_rank` axes that
// the two share.
Array gather_points(const Array &x, const Array &points, int64_t batch_rank = 0);
Array scatter_points(const Array &x, const Array &points, const Array &updates,
                     std::optional<Op> combine = {});

// Reductions and norms (layers/reductions.cpp).

// The axes from `first` to the last.
Axes axes_from(const Array &x, int64_t first);

Array reduce(Op combine, const Array &x, const Axes &axes, bool keep_axes = false);
Array mean(const Array &x, const Axes &axes, bool keep_axes = false);
// The mean of the squared distances from the mean.
Array variance(const Array &x, const Axes &axes, bool keep_axes = false);
Array log_sum_exp(const Array &x, const Axes &axes, bool keep_axes = false);

enum class Tie : uint8_t { first, last };

// The i64 index of the `Op::minimum` or `Op::maximum`. NaN wins over every number.
Array arg_reduce(Op combine, const Array &x, int64_t axis, bool keep_axis = false,
                 Tie tie = Tie::first);
// The inclusive running `combine`.
Array scan(Op combine, const Array &x, int64_t axis);

Array softmax(const Array &x, const Axes &axes = {-1});
Array log_softmax(const Array &x, const Axes &axes = {-1});
// A scale and a shift are the caller's to apply.
Array layer_norm(const Array &x, const Axes &axes, double epsilon);
Array rms_norm(const Array &x, const Axes &axes, double epsilon);
// Of [batch, channels, positions...]. The scale and the shift have one value a channel.
Array group_norm(const Array &x, const Dim &groups, const std::optional<Array> &scale,
                 const std::optional<Array> &shift, double epsilon);

// Each has the shape of the axes of `x` from 1 on, or of the first few of them.
struct BatchStatistics {
  Array scale;
  Array shift;
  Array mean;
  Array variance;
};
Array batch_norm(const Array &x, const BatchStatistics &statistics, double epsilon);

// Sorting (layers/sorting.cpp).

enum class Order : uint8_t { ascending, descending };

// The first `count` of the i64 indices at which `gather` finds the elements of `axis` in order. NaN
// is the greatest, and equal elements keep their order. On a long axis, a few cost far less than
// all of them.
Array arg_top(const Array &x, int64_t axis, const Dim &count, Order order);

// Selection, whose results have sizes that the data decide (layers/selection.cpp).

// The i64 row-major positions of all elements, with those that are true or not 0 first, in order.
Array true_first(const Array &mask);
// Those first ones alone.
Array true_positions(const Array &mask);
// Of row-major positions in `shape`, the indices: [positions, rank].
Array coordinates_of(const Array &positions, const Shape &shape);

enum class UniqueOrder : uint8_t { sorted, as_found, consecutive };
struct Unique {
  Array values;
  Array first;    // where each is first found
  Array inverse;  // which of them each part of the array is
  Array counts;
};
// The different parts of `x` along an axis. With `consecutive`, only neighbours count as one.
Unique unique(const Array &x, int64_t axis, UniqueOrder order);

// Detection (layers/detection.cpp). A box is its least corner and then its greatest.

// Non-maximum suppression of boxes [batch, count, 4] by scores [batch, classes, count], of which
// only `candidates` are looked at. For each class, at most `most` boxes are kept, best first: those
// whose intersection over union with none before them exceeds `threshold`. Each row of the result
// is a batch, a class and a box.
Array suppress_overlaps(const Array &boxes, const Array &scores, const Array &threshold,
                        const std::optional<Array> &candidates, const std::optional<Array> &most);

struct RoiPooling {
  int64_t height = 1;
  int64_t width = 1;
  double scale = 1;
  int64_t samples = 0;  // along each side of a cell; 0 is about one a pixel
  bool is_aligned = false;
  bool takes_maximum = false;
};
// Of [images, channels, height, width], and boxes in x and y with the image of each, it gives
// [boxes, channels, height, width].
Array roi_align(const Array &x, const Array &boxes, const Array &images, const RoiPooling &pooling);

// Recurrent layers (layers/recurrent.cpp).

using Activation = std::function<Array(const Array &)>;

// Each array has a first axis of directions. The second of two runs backwards.
struct Recurrence {
  enum class Cell : uint8_t { plain, gru, gru_that_resets_after, lstm };

  Cell cell;
  Array input_weights;  // [directions, gates * width, inputs]
  Array weights;        // [directions, gates * width, outputs]
  std::optional<Array> input_bias;
  std::optional<Array> bias;
  std::vector<Array> states;  // [directions, batch, outputs], and an LSTM's memory
  // For the gates, the candidate and an LSTM's memory; or the one of a plain cell.
  std::vector<Activation> activations;
  // Where a GRU's update, reset and candidate lie, or an LSTM's input, output, forget and
  // candidate.
  std::array<int, 4> gate_order = {0, 1, 2, 3};
  bool is_reversed = false;
  bool couples_gates = false;       // an LSTM forgets as much as it admits
  std::optional<Array> peepholes;   // [directions, 3 * width]
  std::optional<Array> projection;  // [directions, outputs, width]
  std::optional<Array> lengths;     // [batch]. A step past one changes no state, and gives zeros.
};
// Of [steps, batch, inputs], it gives [steps, directions, batch, outputs] and the last states.
std::vector<Array> recur(const Array &x, const Recurrence &layer);

// Random numbers (layers/randomness.cpp).

// An i64 that differs for each use, each step of a loop and each call. It follows from the seed
// that the model is given when it runs, or else from `given`.
Array next_seed(Builder &builder, std::optional<int64_t> given = {});
// In [0, 1). It is a function of the seed and the element's position.
Array uniform(const Array &seed, const Shape &shape, ElementType type);

// Fourier transforms (layers/fourier.cpp).

struct Complex {
  Array real;
  std::optional<Array> imaginary;  // or zeros
};
// The first `count` terms along an axis that zeros extend to `length`, with `sign` in the exponent.
Complex fourier(const Complex &x, int64_t axis, const Dim &length, const Dim &count, int sign);

// Matmul and attention (layers/contractions.cpp).

// NumPy's rules: a vector is a matrix for the while, and batch axes broadcast.
Array matmul(const Array &left, const Array &right);

struct AttentionOptions {
  std::optional<double> scale;  // 1 / sqrt(depth) if not given
  std::optional<Array> mask;    // added to the scores; a boolean one is true where a key is seen
  bool causal = false;          // query i sees keys 0 to i
};

// Of [..., heads, queries, depth], [..., heads, keys, depth] and [..., heads, keys, width]. Keys
// and values may have fewer heads, each shared by a group. A wholly masked row gives zeros.
Array attention(const Array &queries, const Array &keys, const Array &values,
                const AttentionOptions &options = {});
// Repeats each head of [..., heads, positions, depth] in place, until there are `heads`.
Array repeat_heads(const Array &x, const Dim &heads);

// Windows over [batch, channels, positions...] (layers/windows.cpp, transposed_convolution.cpp).

enum class Padding : uint8_t {
  given,
  // As much as makes ceil(extent / stride) windows, with an odd one after, or before.
  same_upper,
  same_lower,
};

// Each list has one entry a position axis, or none for its default.
struct Window {
  std::vector<int64_t> extents;  // a convolution takes them from its filters
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;
  Shape after;
  Padding padding = Padding::given;
  bool round_up = false;  // keeps a last window that overhangs the padding
};

// `filters` is [filters, channels / groups, window...], and `bias` is [filters].
Array convolution(const Array &x, const Array &filters, const std::optional<Array> &bias,
                  Window window = {}, int64_t groups = 1);
// Spreads each element over a window. `filters` is [channels, filters / groups, window...]. The
// result has `extents` positions, which start `window.before` into those that windows reach.
Array transposed_convolution(const Array &x, const Array &filters, const std::optional<Array> &bias,
                             const Window &window, const Shape &extents, int64_t groups);
Array max_pool(const Array &x, const Window &window);
// Where each window's first maximum is, as a row-major position in its channel.
Array max_pool_positions(const Array &x, const Window &window);
Array sum_pool(const Array &x, const Window &window);
Array average_pool(const Array &x, const Window &window, bool count_padding = false);

}  // namespace frit
