#include "kernel/ports.h"

#include <algorithm>

namespace frit {

bool is_aligned(const std::string &port) {
  return !port.starts_with(unaligned_prefix);
}

bool is_fixed(const std::string &port) {
  return port.starts_with(fixed_prefix);
}

bool is_listed(const Graph &kernel) {
  return std::ranges::any_of(kernel.nodes_of(Op::input), [&](Value input) {
    return kernel[input].attributes.contains("listed");
  });
}

}  // namespace frit
