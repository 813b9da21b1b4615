#pragma once

#include <any>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernel/fused_group.h"
#include "kernel/fusion.h"
#include "kernel/machine.h"

namespace frit {

// Why something cannot be done; nothing if it can.
using Refusal = std::optional<std::string>;

// The part of a stage's outermost loop that each tile runs, in units of `unit` steps.
struct Band {
  size_t loop = 0;  // those outside it have one step
  int64_t unit = 1;
  int64_t units = 0;  // in the whole loop
  int64_t count = 0;
  int64_t step = 0;  // from one tile's first unit to the next's
  int64_t offset = 0;

  // A band at an edge is shifted inwards.
  Dim first(const Dim &tile) const { return max(min(tile * step + offset, units - count), 0); }
  // Of the last stage, whose bands cover its loop.
  int64_t tiles() const { return (units + count - 1) / count; }
};

// How a family would run a kernel. Its schedule builds exactly this.
struct Choice {
  std::string variant;  // in a few words, for `frit explain`
  double microseconds = 0;
  std::any tiling;  // of the family's own type
  // If not the fusion's own: the loops over the results, and those over the anchor's operands.
  std::optional<Loops> loops;
  std::optional<Loops> operand_loops;
  // A contraction reads its right operand in whole panels of this many columns, if it is so packed.
  int panel_columns = 1;
  // Unless it is 0, the schedule can run any band of its outermost loop, in units of so many steps.
  int64_t band_unit = 0;
  std::vector<Band> bands;  // one for each stage, of a kernel that has them
};

// Whether a family may join a layer to a contraction by changing that one's weights.
enum class Joining : uint8_t {
  never,
  freely,
  alike,  // other entries read the same weights, so each must change them in the same way
};

// A choice, or why there is none.
using Answer = std::variant<Choice, std::string>;

// One way to run a whole kind of kernel on a machine, as the planner sees it. It lives in a folder
// of `schedules/`, with the schedule that builds its choices. All but `choose` may be left out.
struct KernelFamily {
  std::string_view name;
  Answer (*choose)(const Fusion &fusion) = nullptr;

  // Replaces a node that is better run as several, or as others. These are put to it in turn.
  std::optional<Value> (*lower)(Graph &graph, const Node &node, const Machine &machine) = nullptr;
  // Gives its anchors the operands that they read fastest, such as packed weights.
  Graph (*prepare)(const Graph &graph, const Machine &machine, Joining joining) = nullptr;

  // What a group's anchor loses, in microseconds, by computing its operands as it goes.
  double (*prologue_cost)(const Graph &graph, const FusedGroup &group,
                          const Machine &machine) = nullptr;
  // Whether its anchor reads a gather's index once a row, and then the row where it lies.
  bool (*looks_up)(const Graph &graph, const Node &anchor, Value gather) = nullptr;
  // Whether the anchor of `second` can make that of `first` wherever it reads it, or else run in
  // the loops of `first`, beside it.
  using Pairing = bool (*)(const Graph &graph, const FusedGroup &first, const FusedGroup &second,
                           const Machine &machine);
  Pairing inlines_anchor = nullptr;
  Pairing shares_loops = nullptr;
  // Whether its kernels are those of `stages.h`. It is asked about no others.
  bool runs_stages = false;
};

// Whether any of the machine's families says so.
bool can_pair(KernelFamily::Pairing KernelFamily::*pairing, const Graph &graph,
              const FusedGroup &first, const FusedGroup &second, const Machine &machine);

struct Decision {
  const KernelFamily *family = nullptr;
  Choice choice;
  std::vector<std::string> refusals;  // "FAMILY: why", for each of the others
};

// Asks every family of the fusion's machine, and keeps the quickest answer. The same fusion and
// parameters always get the same. Only a kernel with stages may be left with no family.
Decision decide(const Fusion &fusion);

// The answer of a family whose ops are others.
std::string not_for(const Fusion &fusion);

// The time of a kernel's arithmetic alone, at the machine's peak.
double arithmetic_time(const Fusion &fusion);
// The time of a kernel that moves each byte once, at this share of the machine's bandwidth, or of
// its arithmetic if that takes longer.
double roofline(const Fusion &fusion, double efficiency = 1);

}  // namespace frit
