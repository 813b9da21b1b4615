#pragma once

#include <optional>
#include <string>

#include "planner/group.h"
#include "planner/layout.h"

namespace frit {

// Why a fusion cannot be done; nothing if it can. These say nothing of whether it pays.
using Refusal = std::optional<std::string>;

// Whether `producer` can be computed afresh wherever it is read, and never stored.
Refusal check_inlining(const Graph &graph, const FusedGroup &producer, bool must_be_stored);

// Whether `producer` is a matmul that the kernel of a row op, its only reader, can make as it goes.
bool fits_in_rows(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer);

// Whether `consumer` can run in the loops of `producer`, on each element as it is made. It has no
// anchor, or else the two are twins: matmuls of the same few rows by weights of one shape.
Refusal check_epilogue(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer,
                       const Layouts &layouts, const Device &device);

// Whether a group that a fusion would make can be compiled.
Refusal check_size(const FusedGroup &group);

}  // namespace frit
