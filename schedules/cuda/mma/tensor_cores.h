#pragma once

#include <functional>
#include <optional>

#include "kernel/family.h"
#include "schedules/cuda/mma/tensor_core_template.h"

// What the families that have tensor-core templates share.

namespace frit::cuda {

using Templates = std::vector<TensorCoreTemplate>;

// Whether tensor cores would take a node's operands of this type in 16 bits.
bool runs_in_halves(const Node &node, ElementType type, const Target &target);

// The most that `extent` can be, once it is rounded up to a multiple.
int64_t rounded_up(const Dim &extent, int multiple);

// Ends the list at the first that suits every call, or else with `general`.
Templates with_fallback(Templates templates, const std::function<TensorCoreTemplate()> &general);

// "Gemv, or HopperGemm", for `frit explain`.
std::string names_of(const Templates &templates);

// A template with the extents that all have, and no sizes yet.
TensorCoreTemplate template_for(const Fusion &fusion, const std::string &name,
                                const MatrixInstruction &instruction);

// Tiles are sized for this many, which is what the large Hopper cards have.
constexpr int multiprocessors = 132;

// 90 for sm_90a.
int capability_of(const Target &target);
// Whether tensor cores can be fed by TMA, which takes no prologue.
bool is_hopper(const Target &target);
// What a group loses when threads must copy one of these operands, in place of TMA.
double copying_cost(const Graph &graph, const FusedGroup &group, const Machine &machine,
                    const MatrixInstruction &instruction, const std::vector<Value> &operands);
// A template has few threads, which would wait in turn for each element that they gather. This is
// what a group loses if they do so for every element of `shape`, as they must in rows of odd
// length.
double scattered_reads_cost(const Graph &graph, const FusedGroup &group, const Shape &shape);
// Whether the card has clusters, and lets a kernel start before the one ahead of it ends.
bool is_from_hopper_on(const Target &target);

// The value of an extent with each symbol as near to 128 as its range allows.
int64_t typical(const Dim &extent);
Dim count_batches(const Fusion &fusion);
// How many tiles of `rows` rows there are down all the batches.
Dim count_strips(const Fusion &fusion, int rows);

// These mirror the templates' own layouts, which assert that they were given enough.
int64_t operand_bytes(int rows, int64_t row_bytes);
int64_t result_bytes(int rows, int64_t columns);
constexpr int64_t panel_row_bytes = 128;
constexpr int64_t warpgroup_slab_bytes = int64_t{4} * 8 * 72 * 4;
constexpr int64_t barrier_bytes = 256;

// What each of `resident` blocks on a Hopper multiprocessor can have.
constexpr int64_t hopper_shared_bytes(int resident) {
  return int64_t{228 / resident - 1} * 1024;
}

// The producer is one warp, unless it has registers to give away or operands to split.
constexpr int hopper_threads(int consumers, bool splits_operands = false) {
  return consumers * 128 + (consumers > 1 || splits_operands ? 128 : 32);
}

}  // namespace frit::cuda
