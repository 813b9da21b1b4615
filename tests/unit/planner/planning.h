#pragma once

#include <string>
#include <vector>

#include "ir/text.h"
#include "planner/plan.h"
#include "schedules/machines.h"

namespace frit {

// Plans one entry, given as its lines. It may use the dimension `n`.
inline Plan plan_text(const std::string &lines, const Target &target = {},
                      const PlanOptions &options = {}) {
  return plan_model(parse_model("frit 1\ndim n 1..512\nentry main {\n" + lines + "\n}"),
                    machine_for(target), options);
}

inline const std::vector<Launch> &launches_of(const Plan &plan) {
  return plan.entries.at(0).sequence.launches;
}

// Each launch's ops, as in "matmul add | softmax".
inline std::string ops_of(const Plan &plan) {
  std::string text;
  for (const Launch &launch : launches_of(plan)) {
    text += text.empty() ? "" : " |";
    for (const std::string &op : launch.ops) {
      text += (text.empty() ? "" : " ") + op;
    }
  }
  return text;
}

}  // namespace frit
