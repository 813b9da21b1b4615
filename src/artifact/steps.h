#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "planner/plan.h"

namespace frit {

// Flattens the Dims of one sequence into the list of steps that the runtime evaluates, which
// `runtime/program.h` describes. A value is the position of a step, and equal steps are shared.
class Steps {
 public:
  using Step = std::tuple<std::string_view, int64_t, int64_t>;

  // A symbol, and the axis of an input that gives its value.
  struct Symbol {
    std::string name;
    Range range;
    size_t input = 0;
    size_t axis = 0;
    int64_t value = 0;
  };

  // Solves for the symbols in the inputs' shapes.
  explicit Steps(const std::vector<Port> &inputs);

  // Throws if `dim` has a symbol that the inputs do not give.
  int64_t value_of(const Dim &dim);

  const std::vector<Step> &steps() const { return steps_; }
  const std::vector<Symbol> &symbols() const { return symbols_; }

 private:
  int64_t add(std::string_view kind, int64_t left, int64_t right = 0);
  int64_t value_of(const Atom &atom);
  int64_t value_of(const Dim::Term &term);
  const Symbol *find(const std::string &name) const;
  bool is_known(const Dim &dim) const;
  bool solve(const Dim &extent, size_t input, size_t axis);

  std::vector<Step> steps_;
  std::map<Step, int64_t> positions_;
  std::vector<Symbol> symbols_;
};

}  // namespace frit
