#pragma once

#include <string>

#include "artifact/contents.h"

namespace frit {

struct WrittenPlan {
  std::string whole;      // plan.json
  std::string embedded;   // what the runtime needs of it, which is all but the report on fusion
  std::string constants;  // the bytes that its offsets of constants refer to
};

WrittenPlan write_plan(const Contents &contents);

// Throws if no call could run the plan: its inputs do not give its symbols, or a tensor is too
// large.
void check_callable(const Plan &plan);

}  // namespace frit
