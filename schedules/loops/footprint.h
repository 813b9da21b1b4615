#pragma once

#include <Halide.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/axes.h"

namespace frit {

// The box of each Func that one block of an output needs, wherever the block lies.
class Footprints {
 public:
  // The block has the given extents, innermost first.
  Footprints(const Func &output, const std::vector<Expr> &block);
  // Of one element.
  explicit Footprints(const Func &output);

  // Where the block starts along an axis.
  static Expr corner(int axis);

  bool is_read(const Func &func) const { return boxes_.contains(func.name()); }
  const Halide::Internal::Box &box(const Func &func) const { return boxes_.at(func.name()); }
  // The box's extents, if each has a constant bound; and their product.
  std::optional<std::vector<int>> spans(const Func &func) const;
  std::optional<int64_t> volume(const Func &func) const;

 private:
  void add_reads(const Halide::Internal::Function &function,
                 const Halide::Internal::Definition &definition);

  std::map<std::string, Halide::Internal::Box> boxes_;
};

// The Funcs that `output` needs, and itself, producers first.
std::vector<Func> funcs_behind(const Func &output);

}  // namespace frit
