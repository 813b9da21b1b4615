#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/index_map.h"
#include "kernel/machine.h"
#include "kernel/parameters.h"

namespace frit {

// Where the elements of an anchor's operand come from.
struct Operand {
  Shape shape;
  ElementType type = ElementType::f32;  // as stored, if it has an address
  // Over the axes of `shape`, if the operand is one buffer seen through views and casts.
  std::optional<Dim> address;
  // Of that buffer: which of the kernel's inputs it is, its size, whether it is sure to start on a
  // vector's boundary, and whether it is the same at every call, as weights are.
  size_t input = 0;
  Dim elements;
  bool is_aligned = false;
  bool is_fixed = false;
  // The address in the largest buffer that it reads, whatever it does with that.
  std::optional<Dim> main_address;

  // How far the address moves for one step along `axis`, if that is the same everywhere.
  std::optional<int64_t> step(int axis) const;
  // Whether each aligned run of `length` elements along `axis` is contiguous in memory.
  bool is_dense(int axis, int64_t length) const;
};

// Of a value that is read at `indices`, which are over the axes of `shape`.
Operand describe_operand(const Graph &kernel, Value value, const Shape &shape,
                         const Indices &indices);

// One kernel, as its family sees it. What it points to must outlive it. One that has stages has
// no loops or anchor of its own.
struct Fusion {
  const Graph *kernel = nullptr;
  const Machine *machine = nullptr;
  ScheduleParameters *parameters = nullptr;
  Target target;
  Loops loops;    // over its results
  Shape extents;  // of those loops, innermost first
  std::optional<Node> anchor;
  std::vector<Operand> operands;
  Shape window;                  // of a convolution
  bool is_multi_tensor = false;  // as `ports.h` says
  // Whether a user's layer or schedule runs its loops, which must then stay as the docs give them.
  bool is_users = false;

  // Declares a choice for records and the tuner to make, and returns it. The first candidate is the
  // default. Each must give right results, or else make the schedule throw.
  int parameter(const std::string &name, const std::vector<int> &candidates) const;
  // The same, with `chosen` as the default.
  int parameter(const std::string &name, int chosen, std::vector<int> candidates) const;
  bool has(Op op) const { return anchor && anchor->op == op; }
};

Fusion describe_fusion(const Graph &kernel, const Machine &machine, ScheduleParameters &parameters);

// The op that dictates a kernel's loops. A matmul leads only if nothing else can, and of twins the
// first does. A strip sum gives way to any.
std::optional<Value> anchor_of(const Graph &kernel);
// A convolution takes its filters as a matrix. Every other operand is taken as it is.
Loops operand_loops(const Graph &kernel, const Node &anchor, size_t operand);
bool is_plain_load(const Graph &kernel, Value value);

// Whether a contraction is one GEMM a batch, as all are but grouped convolutions.
bool is_gemm(const Node &contraction);
// Whether each window of a convolution is just its own pixel, with all its channels.
bool is_pointwise(const Graph &graph, const Node &convolution);
// A grouped convolution as a batch of GEMMs: its loops are over groups, pixels and a group's
// filters.
Fusion by_groups(Fusion fusion);
// How many elements of a GEMM's depth come from one tap: all of a matmul's.
Dim depth_run(const Fusion &fusion);

// `extent`, if it is always smaller than `limit`, and else `limit`. Never less than 1.
int at_most(const Dim &extent, int64_t limit);

}  // namespace frit
