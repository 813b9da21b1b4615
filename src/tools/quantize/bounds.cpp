#include "quantize/bounds.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/compose.h"
#include "quantize/rounding.h"

namespace frit::tools {
namespace {

// Values that are so much smaller than their bound still lose ten times less to the range's lower
// end than to their rounding.
constexpr double most_slack = 2048;

struct Size {
  double element = HUGE_VAL;  // that none passes
  double row = HUGE_VAL;      // that no length along the last axis passes
  double usual = 0;           // an estimate of the root mean square
};

using Sizes = std::vector<Size>;

double width_of(const Node &node) {
  return node.rank() == 0 ? 1 : static_cast<double>(node.shape.back().range().max);
}

Size of_elements(const Node &node, double element, double usual) {
  return {element, element * std::sqrt(width_of(node)), usual};
}

// The greatest and the usual length of a tensor's runs of so many elements.
std::pair<double, double> lengths_of(const Tensor &tensor, int64_t run) {
  double greatest = 0;
  double total = 0;
  for (int64_t first = 0; first < tensor.size(); first += run) {
    double squares = 0;
    for (int64_t index = first; index < first + run; ++index) {
      squares += tensor.real(index) * tensor.real(index);
    }
    greatest = std::max(greatest, squares);
    total += squares;
  }
  return {std::sqrt(greatest),
          std::sqrt(total * static_cast<double>(run) / static_cast<double>(tensor.size()))};
}

// Of an op whose result needs no weights but through its operands.
Size size_after(const Graph &graph, const Node &node, const Sizes &sizes) {
  const Size first = node.operands.empty() ? Size() : sizes[node.operands[0]];
  const Size second = node.operands.size() < 2 ? Size() : sizes[node.operands[1]];
  switch (node.op) {
    case Op::layer_norm:
    case Op::rms_norm:
      return {std::sqrt(width_of(node)), std::sqrt(width_of(node)), 1};
    case Op::erf:
    case Op::tanh:
    case Op::sigmoid:
      return of_elements(node, 1, 0.5);
    case Op::cast:
    case Op::copy:
      return first;
    case Op::gelu:
    case Op::gelu_tanh:
      return {first.element, first.row, first.usual / 2};
    case Op::reindex:
      return keeps_rows(graph, node) ? first : of_elements(node, first.element, first.usual);
    case Op::attention:
      return of_elements(node, sizes[node.operands[2]].element, sizes[node.operands[2]].usual / 4);
    case Op::add:
    case Op::subtract:
    case Op::maximum:
      return {first.element + second.element, first.row + second.row,
              std::hypot(first.usual, second.usual)};
    case Op::multiply:
      return {first.element * second.element,
              std::min(first.row * second.element, first.element * second.row),
              first.usual * second.usual};
    default:
      return {};
  }
}

}  // namespace

void bound_inputs(const Model &model, std::vector<Layer> &layers,
                  const std::function<Tensor(const std::string &)> &weight_named) {
  std::vector<Sizes> entries;
  for (size_t entry = 0; entry < model.entries.size(); ++entry) {
    std::map<Value, const Layer *> matmuls;
    for (const Layer &layer : layers) {
      for (const Layer::Use &use : layer.uses) {
        if (use.entry == entry && !layer.is_convolution()) {
          matmuls[use.contraction] = &layer;
        }
      }
    }
    const Graph &graph = model.entries[entry].graph;
    Sizes &sizes = entries.emplace_back();
    for (Value value = 0; value < graph.size(); ++value) {
      const Node &node = graph[value];
      if (!is_float(node.type) || element_count(node.shape) == 0) {
        sizes.emplace_back();
      } else if ((node.op == Op::weight || node.op == Op::constant) && node.rank() <= 1) {
        const auto [element, usual] = lengths_of(
            node.op == Op::weight ? weight_named(node.text("name")) : node.tensor("value"), 1);
        sizes.push_back(of_elements(node, element, usual));
      } else if (matmuls.contains(value) && std::isfinite(sizes[node.operands[0]].row)) {
        const Size rows = sizes[node.operands[0]];
        const Layer &layer = *matmuls.at(value);
        const auto [longest, usual] =
            lengths_of(matrix_of(layer, weight_named(layer.weight)), layer.depth());
        sizes.push_back(of_elements(node, rows.row * longest, rows.usual * usual));
      } else {
        sizes.push_back(size_after(graph, node, sizes));
      }
    }
  }
  for (Layer &layer : layers) {
    double bound = 0;
    for (const auto &[entry, contraction] : layer.uses) {
      const Size size = entries[entry][model.entries[entry].graph[contraction].operands[0]];
      const bool is_tight = size.element <= most_slack * size.usual;
      bound = std::max(bound, is_tight ? size.element : HUGE_VAL);
    }
    if (std::isnormal(static_cast<float>(bound / most_slack))) {
      layer.input_bound = static_cast<float>(bound);
    }
  }
}

}  // namespace frit::tools
