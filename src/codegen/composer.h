#pragma once

#include <Halide.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "codegen/symbols.h"
#include "ir/index_map.h"
#include "schedules/loops/group.h"

namespace frit {

// Turns the values of a kernel into Funcs, by composing the generators of their ops.
//
// Views never become Funcs. Their index maps are carried down through the maps to the buffers,
// where each has become one flat address, simplified before Halide sees it.
class Composer {
 public:
  explicit Composer(const Graph &kernel);
  Composer(const Composer &) = delete;
  Composer &operator=(const Composer &) = delete;

  const Graph &kernel() const { return kernel_; }
  const Symbols &symbols() const { return symbols_; }
  // One-dimensional, in the order of the kernel's inputs.
  std::vector<Halide::Parameter> buffers() const;

  // `value` at the element that `loops` give, as a Func of the loops, innermost first.
  Func func_of(Value value, const Loops &loops);

  // Whether the Funcs that are built from now on repeat their edges, so that a user's schedule that
  // computes one beyond them still reads nothing outside a buffer.
  void clamp_reads(bool clamps) { clamps_reads_ = clamps; }

  // Gives an anchor its Func, which is over the kernel's loops. It is only ever read there, or by
  // another reduction along the same row.
  void define_anchor(Value anchor, Func func);
  // Gives a value a Func over its own axes, which may be read anywhere.
  void define_whole(Value value, Func func);

  // An input's element as memory holds it, at an address over `axes`, which are outermost first.
  using Reader = std::function<Expr(const Dim &address, const std::vector<Expr> &axes)>;
  Reader reader_of(Value input) const;
  // Has an input read from elsewhere than a buffer of its own.
  void redirect(Value input, Reader reader);

  // The inputs that have been read as Funcs of loops with these extents. A schedule may move them,
  // so nothing that is built later shares them.
  std::vector<Load> take_loads(const Loops &loops);

 private:
  Func build(Value value, const Loops &loops);
  Func gather(const Node &node, const Loops &loops);
  Expr leaf(Value value, const Indices &indices, const std::vector<Expr> &axes) const;

  const Graph &kernel_;
  Symbols symbols_;
  bool clamps_reads_ = false;
  std::map<Value, Halide::Parameter> buffers_;
  std::map<Value, Reader> readers_;
  std::map<Value, Func> anchors_;
  std::map<Value, Func> wholes_;
  std::map<std::pair<Value, std::string>, Func> funcs_;
  std::multimap<std::string, Load> loads_;  // by their extents
};

}  // namespace frit
