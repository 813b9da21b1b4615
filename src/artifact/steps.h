#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "planner/plan.h"
#include "schema/program.h"

namespace frit {

// Flattens the Dims of one sequence into the list of steps that the runtime evaluates, which
// `schema/program.h` describes. A value is the position of a step, and equal steps are shared.
class Steps {
 public:
  // Solves for the symbols in the inputs' shapes.
  explicit Steps(const EntryPlan &entry);

  // Throws if `dim` has a symbol that the inputs do not give, nor the call binds.
  runtime::Expression value_of(const Dim &dim);
  // Of a Dim in the terms of a launch's kernel.
  runtime::Expression value_of(const Dim &dim, const Launch &launch);

  const std::vector<runtime::Step> &steps() const { return steps_; }
  const std::vector<runtime::Symbol> &symbols() const { return symbols_; }

 private:
  using Kind = runtime::Step::Kind;

  int64_t add(Kind kind, int64_t left, int64_t right = 0);
  int64_t value_of(const Atom &atom);
  int64_t value_of(const Dim::Term &term);
  const runtime::Symbol *find(const std::string &name) const;
  bool is_known(const Dim &dim) const;
  bool solve(const Dim &extent, size_t input, size_t axis);

  std::vector<runtime::Step> steps_;
  std::map<std::tuple<Kind, int64_t, int64_t>, int64_t> positions_;
  std::vector<runtime::Symbol> symbols_;
  const std::map<std::string, BoundSymbol> &bound_;
};

}  // namespace frit
