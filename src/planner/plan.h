#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "kernel/machine.h"
#include "schema/control.h"
#include "schema/space.h"

namespace frit {

// Every buffer that an artifact owns starts at a multiple of this many bytes.
constexpr int64_t buffer_alignment = 256;

struct Port {
  std::string name;
  ElementType type = ElementType::f32;
  Shape shape;
};

struct Buffer {
  Space space = Space::arena;
  size_t index = 0;
  Dim offset;  // in bytes
  ElementType type = ElementType::f32;
  Shape shape;
  // A part of a concat starts `inset` bytes after the `offset` that all its parts have.
  std::optional<Value> part_of;
  Dim inset;
};

// Why a launch's result goes through memory to a reader in another launch.
struct Boundary {
  std::string value;   // the layer or op whose result it is
  std::string reader;  // the layer or op that reads it
  std::string reason;
};

// Which family makes a kernel and how, with the parameters that no record has changed.
struct Verdict {
  std::string family;
  std::string variant;
  double microseconds = 0;  // as predicted, with each symbol as near to 64 as it goes
  std::vector<std::string> refusals;
};

struct Launch {
  size_t kernel = 0;  // of the plan's kernels
  // The kernel's inputs, then its outputs. A kernel indexes each with 32 bits, so a call must be
  // refused if one has 2^31 elements or more.
  std::vector<Buffer> arguments;
  Dim elements;  // when this is 0 the launch must be skipped
  // A kernel numbers the sizes that a call binds, so that equal kernels stay equal. This has what
  // each of those stands for.
  std::map<std::string, Dim> sizes;

  std::string kind;                 // its anchor's op, or "pointwise"
  std::vector<std::string> ops;     // what it fused, views aside
  std::vector<std::string> layers;  // where those came from
  std::vector<Boundary> boundaries;
  bool in_place = false;
  Verdict verdict;
};

struct Sequence {
  std::vector<Launch> launches;
  // A kernel may read, and discard, elements of an empty input. So the runtime passes the arena's
  // start in place of an input with no elements, and the arena is large enough for that.
  Dim arena_bytes;
  std::vector<runtime::Reservation<Dim>> reservations;
  std::vector<runtime::Control<Dim>> controls;  // which follow the launches
};

// Of a size that a call binds.
struct BoundSymbol {
  size_t position = 0;
  Range range;
};

// A collective, with how many of its entry's launches come before its start, and before its wait.
struct Transfer {
  runtime::Collective<Dim> collective;
  double microseconds = 0;
  size_t start = 0;
  size_t wait = 0;
};

struct EntryPlan {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  runtime::ControlFlow<Sequence> flow;
  Sequence sequence;
  std::map<std::string, BoundSymbol> bound_symbols;
  // For each output whose shape has such symbols, its greatest in terms of the others.
  std::map<size_t, Shape> largest_outputs;
  std::vector<Transfer> transfers;
};

// In the order of the plan, which is that of a call in which every branch and loop runs once.
auto sequences_of(auto &entry) {
  std::vector<decltype(std::ref(entry.sequence))> sequences(entry.flow.sequences.begin(),
                                                            entry.flow.sequences.end());
  sequences.emplace_back(entry.sequence);
  return sequences;
}

auto entry_launches(auto &entry) {
  std::vector<decltype(std::ref(entry.sequence.launches.front()))> launches;
  for (const auto sequence : sequences_of(entry)) {
    launches.insert(launches.end(), sequence.get().launches.begin(), sequence.get().launches.end());
  }
  return launches;
}

struct StatePlan {
  Port port;
  // If so, it starts as the plan's weight of the same name, and else as zeros.
  bool starts_as_weight = false;
};

// All that an artifact does, short of its kernels' code. With that, `artifact/program.h` turns its
// launches into the commands of `schema/program.h`.
struct Plan {
  // Distinct kernels, each a graph of inputs and outputs. Its text form identifies a kernel.
  std::vector<Graph> kernels;
  std::vector<Port> weights;
  std::vector<Tensor> constants;
  std::vector<StatePlan> states;
  // Runs once, at load. Its shapes are static, and it has no inputs, outputs or states.
  Sequence prepare;
  int64_t prepared_bytes = 0;
  std::vector<EntryPlan> entries;
};

struct CloseCall;
// Whether to fuse it.
using CloseCallJudge = std::function<bool(const CloseCall &)>;

struct PlanOptions {
  bool fuse = true;
  // Whether families may rewrite ops and their operands, which can add kernels.
  bool lowers = true;
  CloseCallJudge judge;  // with none, the cost model's word is final
};

// Has the families rewrite the graph, splits off `prepare`, groups nodes into kernels and places
// their buffers.
Plan plan_model(const Model &model, const Machine &machine, const PlanOptions &options = {});

}  // namespace frit
