#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "schema/types.h"

// The commands that decide what runs next, and at what sizes. A `Size` is a Dim in the compiler and
// an Expression in a program. A `symbol` is a position among the sizes that a call binds.

namespace frit::runtime {

// Sequences that run one after another, by their positions among those of the entry's control flow.
using Region = std::vector<size_t>;

// Sets a symbol to the i64 that a variable holds, or else to `value`.
template <typename Size>
struct BindDim {
  static constexpr std::string_view kind = "bind_dim";

  size_t symbol = 0;
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
  std::optional<size_t> variable;
  Size value = 0;
};

// Ends the call with an error if its condition is 0.
template <typename Size>
struct Assert {
  static constexpr std::string_view kind = "assert";

  Size condition = 0;
  std::string message;
};

template <typename Size>
struct If {
  static constexpr std::string_view kind = "if";

  Size condition = 0;
  Region then;
  Region otherwise;
};

// Runs its body for as long as a symbol is not 0.
struct While {
  static constexpr std::string_view kind = "while";

  size_t symbol = 0;
  Region body;
};

// Two variables of one size change places, which spares a loop the copy of a carried value.
struct Swap {
  static constexpr std::string_view kind = "swap";

  size_t first = 0;
  size_t second = 0;
};

// As `frit_collective` has it, between two variables.
struct Exchange {
  int operation = 0;
  int combine = 0;
  ElementType type = ElementType::f32;
  int rank = 0;
  int ranks = 0;
  int root = 0;
  size_t input = 0;
  size_t output = 0;
};

// Starts one, and the sequences that follow run beside it.
template <typename Size>
struct Collective {
  static constexpr std::string_view kind = "collective";

  Exchange exchange;
  Size elements = 0;
};

// For the oldest collective that is under way.
struct Wait {
  static constexpr std::string_view kind = "wait";
};

template <typename Size>
using Control =
    std::variant<BindDim<Size>, Assert<Size>, If<Size>, While, Swap, Collective<Size>, Wait>;

// The room that a sequence needs in a variable. One that `grows` keeps what it held.
template <typename Size>
struct Reservation {
  size_t variable = 0;
  Size bytes = 0;
  bool grows = false;
  std::optional<Size> offset = {};  // if it lies in the arena
};

// What an entry runs before its last sequence, which alone writes its outputs.
template <typename Sequence>
struct ControlFlow {
  std::vector<Sequence> sequences;
  Region start;
  // For each variable, the memory that it shares with those that are never needed at the same time.
  std::vector<size_t> slots;
  size_t symbols = 0;
};

}  // namespace frit::runtime
