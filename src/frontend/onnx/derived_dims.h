#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "frontend/builder.h"
#include "frontend/onnx/file.h"

namespace frit::onnx {

using NamedDims = std::map<std::string, Dim>;
// Adds the file's graph to a builder, or throws if it makes no sense at those dimensions. It gives
// the `mask_lengths` of its Translation.
using MaskLengths = std::vector<std::pair<Dim, Dim>>;
using Import = std::function<MaskLengths(const NamedDims &dims, Builder &builder)>;

// A decoder's mask is as long as its past and its new tokens together. A file has no way to say so,
// and gives that length a name of its own. This adds the `missing` dimensions to those `given`, if
// the graph shows them to be one sum of two inputs' extents. If not, it asks for their ranges.
NamedDims with_derived_dims(const File &file, const NamedDims &given,
                            const std::set<std::string> &missing, const Import &import);

}  // namespace frit::onnx
