#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "target/target.h"

namespace frit {

struct ChosenTarget {
  Target target;
  std::string origin;  // where its architectures came from, or empty if they were given
};

bool depends_on_model(const Target &target);

// Gives a target that has no architectures those of this machine that suit the model, and verifies
// it.
ChosenTarget choose_target(const Target &target, const Model &model);

std::vector<Target> one_for_each_architecture(const Target &target);

// As --arch spells them.
std::string architectures_text(const Target &target);

}  // namespace frit
