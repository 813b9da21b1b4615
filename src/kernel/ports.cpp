#include "kernel/ports.h"

#include <algorithm>

namespace frit {
namespace {

constexpr const char *unaligned = "unaligned_";
constexpr const char *fixed = "fixed_";

KernelPort port_named(const std::string &name) {
  return {.is_aligned = !name.starts_with(unaligned), .is_fixed = name.starts_with(fixed)};
}

}  // namespace

std::string name_of(const KernelPort &port, size_t position) {
  return (!port.is_aligned ? unaligned : port.is_fixed ? fixed : "") + std::to_string(position);
}

std::vector<KernelPort> ports_of_kernel(const Graph &kernel) {
  std::vector<KernelPort> ports;
  for (const Value input : kernel.nodes_of(Op::input)) {
    ports.push_back(port_named(kernel[input].text("name")));
  }
  for (const NamedValue &output : kernel.outputs) {
    ports.push_back(port_named(output.name));
  }
  return ports;
}

bool is_multi_tensor(const Graph &kernel) {
  return std::ranges::any_of(kernel.nodes_of(Op::input), [&](Value input) {
    return kernel[input].attributes.contains("listed");
  });
}

}  // namespace frit
