#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/builder.h"

// Sizes that only a call can tell. What the compiler cannot prove of them, the call checks.

namespace frit {

// A name for the sizes of the current layer, which a user can type.
std::string stem_of_layer(const Builder &builder);

// The value of one integer, or of one boolean as 0 or 1. The call fails if that is negative.
// `most` is a promise. With no `stem`, the size is named for the layer.
Dim size_from(const Array &count, const std::optional<Dim> &most = {},
              const std::string &stem = {});

// The same for a size that only saves work, so that `most` may stand for it.
Dim hint_from(const Array &count, const Dim &most);

// The same for an integer that may be negative.
Dim number_from(const Array &number, std::string stem = {});

bool depends_on_data(Builder &builder, const Dim &dim);

// The call fails with this message if `condition` is 0.
void require(Builder &builder, const Dim &condition, const std::string &message);

// True if that is proved, and also if the data decide it: then the call fails where it is not so.
bool take_at_most(Builder &builder, const Dim &left, const Dim &right);
bool take_as_equal(Builder &builder, const Dim &left, const Dim &right);

// `x`, with each extent that the data decide taken to be that of `shape`, and checked to be. The
// shapes align at their last axes. An extent that `stretches` may also turn out to be 1.
Array fitted(const Array &x, const Shape &shape, bool stretches = false);

// As `broadcast_shapes`, for arrays that are then broadcast to it.
Shape common_shape(Builder &builder, Shape left, Shape right);

// The names of the sizes that leave an extent with no upper bound, for the user to give one.
std::vector<std::string> unbounded_sizes(Builder &builder, const Dim &extent);
[[noreturn]] void fail_on_unbounded(const std::string &name, const Array &output, int axis,
                                    const std::string &stem);

}  // namespace frit
