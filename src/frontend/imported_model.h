#pragma once

#include <string>

#include "ir/graph.h"

namespace frit {

struct ImportedModel {
  Model model;
  int source_ops = 0;  // how many nodes the file has
  // JSON that tells Python how a module nests its inputs and outputs. Other sources have none.
  std::string signature;
  // JSON that says how Frit has quantised it, if it has.
  std::string quantization;
};

}  // namespace frit
