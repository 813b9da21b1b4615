#pragma once

#include <string>
#include <vector>

#include "artifact/contents.h"

namespace frit {

// What the runtime executes for one variant.
struct WrittenProgram {
  std::string json;
  std::string constants;  // the bytes that its offsets of constants refer to
};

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
