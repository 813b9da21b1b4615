#pragma once

#include <array>
#include <string_view>

namespace frit {

// In the order of `frit_operation` and `frit_combine`, which say what they do.
constexpr std::array<std::string_view, 5> collective_names = {
    "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"};
constexpr std::array<std::string_view, 4> combine_names = {"add", "multiply", "maximum", "minimum"};

}  // namespace frit
