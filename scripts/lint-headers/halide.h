// The same, for the files that use Halide.

#include <Halide.h>
#include <fmt/format.h>

#include <ranges>
#include <span>
