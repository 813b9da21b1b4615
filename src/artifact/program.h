#pragma once

#include <string>

#include "artifact/contents.h"

namespace frit {

// What the runtime executes for one variant.
struct WrittenProgram {
  std::string json;       // of a runtime::Program
  std::string constants;  // the bytes that its offsets of constants refer to
  int64_t state_bytes = 0;
};

// Turns the variant's launches into commands, and lays out its constants and states.
WrittenProgram write_program(const Contents &contents, const Variant &variant);

}  // namespace frit
