#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schema/types.h"

namespace frit::host {

struct SafetensorsEntry {
  std::string name;
  ElementType type = ElementType::f32;
  std::vector<int64_t> shape;
  uint64_t bytes = 0;
};

// What a safetensors file starts with. It sorts `entries` as their bytes must then follow it.
std::string safetensors_header(std::vector<SafetensorsEntry> &entries);

}  // namespace frit::host
