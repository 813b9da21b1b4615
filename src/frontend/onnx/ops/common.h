#pragma once

#include <functional>
#include <vector>

#include "frontend/onnx/importers.h"

// What the importers of several families are written with.

namespace frit::onnx {

constexpr double default_epsilon = 1e-5F;

// An i64 of rank 0.
Array whole(Builder &builder, const Dim &value);
// The i64 index along `axis` of each element of `shape`, with an extent of 1 on the other axes.
Array positions(Builder &builder, const Shape &shape, int axis);
// A vector, laid along `axis` of an array of `rank` axes.
Array along(const Array &vector, int axis, int rank);
// Joins arrays of one shape along a new axis.
Array stacked(const std::vector<Array> &parts, int64_t axis);
Array reversed(const Array &x, int64_t axis);
// Pads one axis. A negative amount removes elements.
Array pad_axis(const Array &x, int64_t axis, const Dim &before, const Dim &after,
               const Operand &value);
Array clamped(const Array &x, const Operand &low, const Operand &high);
// The `order`th root of what `sum` makes of the `order`th powers of |x|.
Array lp_norm(const Array &x, int64_t order, const std::function<Array(const Array &)> &sum);
// Rounds floats to the nearest value that an integer type has.
Array saturated(const Array &x, ElementType type);

// [batch, positions, heads * depth] as [batch, heads, positions, depth], and back.
Array split_heads(const Array &x, int64_t heads);
Array merged_heads(const Array &x);
// The steps of attention, spelled out: the scores, capped, biased, and as probabilities.
Results attention_steps(const Array &queries, const Array &keys, const AttentionOptions &options,
                        double cap);

// The attributes of a convolution or a pool.
Window window_of(Call &call);
Window pool_window_of(Call &call);

// Each throws unless the input is of that kind.
Array float_input(const Call &call, size_t index);
Array input_of_rank(const Call &call, size_t index, int rank);
// The rows of one input that another names, which cannot count from the end.
Array rows_at(const Call &call, size_t table, size_t ids);
// Turns the first pairs of each head of [batch, heads, positions, depth], which are neighbours if
// they are interleaved. The cosines and sines are [batch, positions, pairs].
Array rotated(const Array &x, const Array &cosines, const Array &sines, bool is_interleaved);

}  // namespace frit::onnx
