#pragma once

#include <string>
#include <vector>

#include "artifact/program.h"

namespace frit {

struct WrittenPlan {
  std::string whole;        // plan.json
  std::string description;  // what the library says of itself
  std::vector<WrittenProgram> programs;
};

WrittenPlan write_plan(const Contents &contents);

// Throws if no call could run the plan: its inputs do not give its symbols, or a tensor is too
// large.
void check_callable(const Plan &plan);

}  // namespace frit
