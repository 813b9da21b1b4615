#include "kernel/family.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/error.h"
#include "kernel/stages.h"

namespace frit {
namespace {

double size_of(const Node &node) {
  return nominal(element_count(node.shape));
}

double products_of(const Graph &kernel, const Node &node) {
  const Shape &second = kernel[node.operands[1]].shape;
  if (node.op == Op::convolution) {
    return size_of(node) * nominal(element_count({second.begin(), second.end() - 1}));
  }
  // Attention makes its scores, and then multiplies by them.
  return size_of(node) * (node.op == Op::matmul ? nominal(kernel[node.operands[0]].shape.back())
                                                : 2 * nominal(second.rbegin()[1]));
}

}  // namespace

bool can_pair(KernelFamily::Pairing KernelFamily::*pairing, const Graph &graph,
              const FusedGroup &first, const FusedGroup &second, const Machine &machine) {
  return first.anchor && second.anchor &&
         std::ranges::any_of(machine.families, [&](const KernelFamily *family) {
           return family->*pairing != nullptr && (family->*pairing)(graph, first, second, machine);
         });
}

Decision decide(const Fusion &fusion) {
  Decision best;
  const bool is_staged = has_stages(*fusion.kernel);
  for (const KernelFamily *family : fusion.machine->families) {
    if (family->runs_stages != is_staged) {
      continue;
    }
    Answer answer = family->choose(fusion);
    Choice *choice = std::get_if<Choice>(&answer);
    if (choice != nullptr &&
        (best.family == nullptr || choice->microseconds < best.choice.microseconds)) {
      std::swap(best.family, family);
      std::swap(best.choice, *choice);
    }
    if (family != nullptr) {
      best.refusals.push_back(fmt::format(
          "{}: {}", family->name,
          choice != nullptr ? fmt::format("it would take {:.3g} µs", choice->microseconds)
                            : std::get<std::string>(answer)));
    }
  }
  if (best.family == nullptr && !is_staged) {
    fail("no kernel family takes this kernel on {}", name_of(fusion.target));
  }
  return best;
}

std::string not_for(const Fusion &fusion) {
  return fusion.anchor ? fmt::format("it has no {}", name_of(fusion.anchor->op))
                       : "it needs an anchor";
}

double arithmetic_time(const Fusion &fusion) {
  const Graph &kernel = *fusion.kernel;
  const Machine &machine = *fusion.machine;
  double time = 0;
  for (Value value = 0; value < kernel.size(); ++value) {
    const Node &node = kernel[value];
    if (class_of(node.op) >= OpClass::contraction) {
      time += products_of(kernel, node) / machine.products_per_microsecond;
    } else if (class_of(node.op) > OpClass::view && node.op != Op::cast) {
      const double elements = size_of(is_anchor(node.op) ? kernel[node.operands.back()] : node);
      time += elements * info_of(node.op).cost / machine.additions_per_microsecond;
    }
  }
  return time;
}

double roofline(const Fusion &fusion, double efficiency) {
  const Graph &kernel = *fusion.kernel;
  const Machine &machine = *fusion.machine;
  double bytes = 0;
  double read = 0;  // the most elements that one node takes, as a gather reads little of a table
  for (Value value = 0; value < kernel.size(); ++value) {
    const Node &node = kernel[value];
    for (const Value operand : is_anchor(node.op) ? node.operands : std::vector<Value>()) {
      read = std::max(read, size_of(kernel[operand]));
    }
  }
  for (const NamedValue &output : kernel.outputs) {
    const Node &node = kernel[view_of(kernel, output.value).source];
    const bool is_scatter = fusion.anchor && fusion.anchor->op == Op::scatter;
    read = is_scatter ? nominal(element_count(fusion.operands[1].shape))
                      : std::max(read, size_of(node));
    bytes += std::min(size_of(node), read) * bytes_of(node.type);
  }
  for (const Value input : kernel.nodes_of(Op::input)) {
    bytes += std::min(size_of(kernel[input]), read) * bytes_of(kernel[input].type);
  }
  return machine.launch_microseconds +
         std::max(bytes / machine.bytes_per_microsecond, arithmetic_time(fusion)) / efficiency;
}

}  // namespace frit
