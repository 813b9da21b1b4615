#include <fmt/ranges.h>

#include <cmath>

#include "ir/directive.h"
#include "ir/error.h"
#include "ir/quote.h"
#include "ir/text.h"

namespace frit {
namespace {

// Always spelled so that it cannot be read as an integer.
std::string real_text(double value, bool is_double) {
  if (std::isnan(value)) {
    return "nan";
  }
  // An f32 is printed short only if that still rounds to it by way of a double.
  std::string text = fmt::format("{}", static_cast<float>(value));
  if (is_double || static_cast<float>(std::strtod(text.c_str(), nullptr)) != value) {
    text = fmt::format("{}", value);
  }
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

struct AttributeText {
  std::string operator()(const Dim &dim) const {
    // A quoted symbol at the start would read as a string.
    return dim.text()[0] == '"' ? "(" + dim.text() + ")" : dim.text();
  }
  std::string operator()(double value) const { return real_text(value, true); }
  std::string operator()(const std::string &text) const { return quote(text); }
  std::string operator()(const Shape &dims) const { return text_of(dims); }
  std::string operator()(const Tensor &tensor) const {
    std::string text;
    for (int64_t index = 0; index < tensor.size(); ++index) {
      text += index == 0 ? "" : ", ";
      text += is_float(tensor.type())
                  ? real_text(tensor.real(index), tensor.type() == ElementType::f64)
                  : std::to_string(tensor.integer(index));
    }
    return "{" + text + "}";
  }
};

std::string attributes_text(const Attributes &attributes) {
  std::string text;
  for (const auto &[key, value] : attributes) {
    text += fmt::format(" {}={}", spell_name(key), std::visit(AttributeText(), value));
  }
  return text;
}

std::string directive_text(const Directive &directive) {
  std::string layers;
  for (const std::string &layer : directive.layers) {
    layers += (layers.empty() ? "" : ", ") + quote(layer);
  }
  return fmt::format("{}({}){}\n", name_of(directive.kind), layers,
                     attributes_text(directive.attributes));
}

std::string node_text(const Node &node) {
  std::string text(name_of(node.op));
  text += node.operands.empty() ? " " : fmt::format("(%{}) ", fmt::join(node.operands, ", %"));
  text += signature_of(node) + attributes_text(node.attributes);
  return node.layer.empty() ? text : text + " @" + quote(node.layer);
}

std::string entry_text(const std::string &name, const Graph &graph) {
  std::string text = fmt::format("entry {} {{\n", spell_name(name));
  for (Value value = 0; value < graph.size(); ++value) {
    text += fmt::format("  %{} = {}\n", value, node_text(graph[value]));
  }
  for (const NamedValue &output : graph.outputs) {
    text += fmt::format("  output {} = %{}\n", spell_name(output.name), output.value);
  }
  for (const NamedValue &update : graph.updates) {
    text += fmt::format("  update {} = %{}\n", spell_name(update.name), update.value);
  }
  return text + "}\n";
}

std::string header_text(const std::map<std::string, Range> &symbols) {
  std::string text = fmt::format("frit {}\n", text_format_version);
  for (const auto &[name, range] : symbols) {
    text += fmt::format("dim {} {}..{}\n", spell_name(name), range.min,
                        range.max == Range::unbounded ? "" : std::to_string(range.max));
  }
  return text;
}

}  // namespace

std::string text_of(const Model &model) {
  std::map<std::string, Range> symbols;
  std::string entries;
  for (const Entry &entry : model.entries) {
    symbols.merge(entry.graph.symbols());
    entries += entry_text(entry.name, entry.graph);
  }
  std::string directives;
  for (const Directive &directive : model.directives) {
    directives += directive_text(directive);
  }
  return header_text(symbols) + entries + directives;
}

std::string text_of(const Graph &graph) {
  return header_text(graph.symbols()) + entry_text("main", graph);
}

}  // namespace frit
