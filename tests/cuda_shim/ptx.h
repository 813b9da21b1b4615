#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "cluster.h"

// The emulator of inline PTX.

namespace shim {

// As `Device` describes them. An instruction that no table has is reported.
const Statement *decode(const char *text, const char *constraints);
void execute(const Statement *statement, ...);

// A register, a number or their sum.
struct Term {
  unsigned slot = 0;
  unsigned output_bytes = 0;  // if not 0, the slot has the address of a variable of this size
  Word constant = 0;
};

class Call;
using Action = void (*)(Call &call);

struct Instruction {
  std::string name;  // with its qualifiers
  Action action = nullptr;
  // Each has the terms between its brackets or braces, or a single one.
  std::vector<std::vector<Term>> operands;

  bool has(const char *qualifier) const { return name.find(qualifier) != std::string::npos; }
};

// One thread's run of an instruction.
class Call {
 public:
  Call(const Instruction &given, Word *slots) : instruction(given), slots_(slots) {}

  size_t size(size_t operand) const { return instruction.operands[operand].size(); }

  Word get(size_t operand, size_t index = 0) const {
    const Term &term = instruction.operands[operand][index];
    const Word slot = slots_[term.slot];
    switch (term.output_bytes) {
      case 0:
        return slot + term.constant;
      case 2:
        return *reinterpret_cast<const uint16_t *>(slot) + term.constant;
      case 4:
        return *reinterpret_cast<const uint32_t *>(slot) + term.constant;
      default:
        return *reinterpret_cast<const Word *>(slot) + term.constant;
    }
  }

  float real(size_t operand, size_t index = 0) const {
    return std::bit_cast<float>(static_cast<uint32_t>(get(operand, index)));
  }

  // Of the first operand, where results go.
  void set(Word value, size_t index = 0) {
    const Term &term = instruction.operands[0][index];
    Word &slot = slots_[term.slot];
    switch (term.output_bytes) {
      case 0:
        slot = value;
        break;
      case 2:
        *reinterpret_cast<uint16_t *>(slot) = value;
        break;
      case 4:
        *reinterpret_cast<uint32_t *>(slot) = value;
        break;
      default:
        *reinterpret_cast<Word *>(slot) = value;
    }
  }

  void set_real(float value, size_t index = 0) { set(std::bit_cast<uint32_t>(value), index); }

  // Where the kernel keeps a result, for an instruction that writes it later.
  float *variable(size_t index) const {
    return reinterpret_cast<float *>(slots_[instruction.operands[0][index].slot]);
  }

  const Instruction &instruction;
  bool is_done = false;

 private:
  Word *slots_;
};

using Lanes = std::span<Call *const, warp_size>;

// Waits for all the lanes of the warp, one of which then acts for them.
void with_warp(Call &call, void (*action)(Lanes lanes));

template <void (*action)(Lanes)>
void by_warp(Call &call) {
  with_warp(call, action);
}

// A row of a table of instructions. The pattern is one of `fnmatch`, with its extensions.
struct Definition {
  const char *pattern;
  Action action;
};

extern const std::span<const Definition> scalar_instructions;
extern const std::span<const Definition> memory_instructions;
extern const std::span<const Definition> matrix_instructions;

}  // namespace shim
