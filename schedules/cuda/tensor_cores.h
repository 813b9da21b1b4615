#pragma once

#include <functional>
#include <optional>

#include "ir/tensor_cores.h"
#include "schedules/cuda/tensor_core_template.h"
#include "schedules/group.h"

// Which tensor-core templates serve a group, and at what sizes. Each function that gives a list
// gives none for a group that its template cannot take.

namespace frit::cuda {

using Templates = std::vector<TensorCoreTemplate>;

Templates few_rows(const Group &group, ElementType operands);
Templates hopper_product(const Group &group, ElementType operands);
Templates attention_templates(const Group &group, ElementType operands);
Templates score_op_templates(const Group &group, ElementType operands);

// The most that `extent` can be, once it is rounded up to a multiple.
int64_t rounded_up(const Dim &extent, int multiple);

// Ends the list at the first that suits every call, or else with `general`.
Templates with_fallback(Templates templates, const std::function<TensorCoreTemplate()> &general);

// A template with the extents that all have, and no sizes yet.
TensorCoreTemplate template_for(const Group &group, const std::string &name, ElementType operands);

// Tiles are sized for this many, which is what the large Hopper cards have.
constexpr int multiprocessors = 132;

// Whether the card has clusters, and lets a kernel start before the one ahead of it ends.
bool is_from_hopper_on(const Target &target);

// What a block can have on every card that the target's code runs on.
int64_t most_shared_bytes(const Target &target);

// The value of an extent with each symbol as near to 128 as its range allows.
int64_t typical(const Dim &extent);
Dim count_batches(const Group &group);
// How many tiles of `rows` rows there are down all the batches.
Dim count_strips(const Group &group, int rows);

// Declares a parameter whose default is `chosen`.
int tunable(const Group &group, const std::string &name, int chosen, std::vector<int> candidates);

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

constexpr int hopper_threads(int consumers) {
  return consumers == 1 ? 160 : (consumers + 1) * 128;
}

}  // namespace frit::cuda
