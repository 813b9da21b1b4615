#include <cctype>

#include "ir/directive.h"
#include "ir/error.h"
#include "ir/limits.h"
#include "ir/scanner.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace frit {
namespace {

using Symbols = std::map<std::string, Range>;

// Reads an expression over `symbols` and the axes of `shape`.
class DimParser {
 public:
  DimParser(Scanner &scanner, const Symbols &symbols, const Shape &shape)
      : scanner_(scanner), symbols_(symbols), shape_(shape) {}

  Dim sum() {
    if (++depth_ > limits::nesting) {
      fail("an expression is nested more than {} deep", limits::nesting);
    }
    Dim value = scanner_.accept("-") ? -product() : product();
    while (scanner_.peek() == '+' || scanner_.peek() == '-') {
      const bool adds = scanner_.accept("+") || !scanner_.accept("-");
      value = adds ? value + product() : value - product();
    }
    --depth_;
    return value;
  }

  Shape list() {
    Shape dims;
    scanner_.expect("[");
    while (!scanner_.accept("]")) {
      if (!dims.empty()) {
        scanner_.expect(",");
      }
      if (dims.size() == limits::items_in_a_list) {
        fail("a list is over the limit of {} items", limits::items_in_a_list);
      }
      dims.push_back(sum());
    }
    return dims;
  }

 private:
  Dim product() {
    Dim value = factor();
    for (;;) {
      if (scanner_.accept("*")) {
        value = value * factor();
      } else if (scanner_.accept("/")) {
        value = value / factor();
      } else if (scanner_.accept("%")) {
        value = value % factor();
      } else {
        return value;
      }
    }
  }

  Dim factor() {
    if (scanner_.accept("(")) {
      return closed(sum());
    }
    if (scanner_.accept("$")) {
      const int64_t axis = scanner_.integer();
      if (axis < 0 || axis >= std::ssize(shape_)) {
        fail("there is no axis ${} here", axis);
      }
      return Dim::axis(static_cast<int>(axis), shape_[axis]);
    }
    if (std::isdigit(static_cast<unsigned char>(scanner_.peek()))) {
      return scanner_.integer();
    }
    const std::string name = scanner_.name();
    if ((name == "min" || name == "max") && scanner_.accept("(")) {
      const Dim left = sum();
      scanner_.expect(",");
      return closed(name == "min" ? min(left, sum()) : max(left, sum()));
    }
    const auto symbol = symbols_.find(name);
    if (symbol == symbols_.end()) {
      fail("the dimension '{0}' has no range; declare it, as in `dim {0} 1..32`", name);
    }
    return Dim::symbol(name, symbol->second);
  }

  Dim closed(Dim value) {
    scanner_.expect(")");
    return value;
  }

  Scanner &scanner_;
  const Symbols &symbols_;
  const Shape &shape_;
  int depth_ = 0;
};

class ModelParser {
 public:
  explicit ModelParser(Scanner &scanner) : scanner_(scanner) {}

  Model model() {
    scanner_.skip_blank_lines();
    scanner_.expect("frit");
    if (const int64_t version = scanner_.integer(); version != text_format_version) {
      fail("this is version {} of the text form, and this Frit reads version {}", version,
           text_format_version);
    }
    scanner_.end_line();
    Model model;
    while (!scanner_.at_end()) {
      if (scanner_.accept("dim")) {
        declare_symbol();
      } else if (const auto kind = directive_named(scanner_.peek_word())) {
        model.directives.push_back(directive(*kind));
      } else {
        scanner_.expect("entry");
        model.entries.push_back(entry());
      }
      scanner_.end_line();
    }
    return model;
  }

 private:
  void declare_symbol() {
    const std::string name = scanner_.name();
    Range range{.min = scanner_.integer()};
    scanner_.expect("..");
    if (scanner_.peek() != '\n') {
      range.max = scanner_.integer();
    }
    Dim::symbol(name, range);  // checks the range
    if (!symbols_.emplace(name, range).second) {
      fail("the dimension '{}' is declared twice", name);
    }
  }

  Directive directive(Directive::Kind kind) {
    Directive directive{.kind = kind};
    scanner_.name();
    scanner_.expect("(");
    while (!scanner_.accept(")")) {
      if (!directive.layers.empty()) {
        scanner_.expect(",");
      }
      directive.layers.push_back(scanner_.name());
    }
    Node holder;
    read_attributes(holder);
    directive.attributes = std::move(holder.attributes);
    return directive;
  }

  Entry entry() {
    Entry entry{.name = scanner_.name()};
    values_.clear();
    scanner_.expect("{");
    for (scanner_.end_line(); !scanner_.accept("}"); scanner_.end_line()) {
      if (scanner_.accept("output")) {
        entry.graph.outputs.push_back(result());
      } else if (scanner_.accept("update")) {
        entry.graph.updates.push_back(result());
      } else if (scanner_.accept("%")) {
        define_value(entry.graph);
      } else {
        scanner_.unexpected("a %value, 'output', 'update' or '}'");
      }
    }
    return entry;
  }

  NamedValue result() {
    std::string name = scanner_.name();
    scanner_.expect("=");
    return {std::move(name), value()};
  }

  Value value() {
    scanner_.expect("%");
    const std::string name = scanner_.name();
    const auto found = values_.find(name);
    if (found == values_.end()) {
      fail("%{} is not defined above", name);
    }
    return found->second;
  }

  void define_value(Graph &graph) {
    const std::string name = scanner_.name();
    scanner_.expect("=");
    Node node{.op = op()};
    if (scanner_.accept("(")) {
      do {
        node.operands.push_back(value());
      } while (scanner_.accept(","));
      scanner_.expect(")");
    }
    if (const auto type = element_type_named(scanner_.peek_word())) {
      scanner_.name();
      node.type = *type;
      node.shape = DimParser(scanner_, symbols_, {}).list();
      read_attributes(node);
    } else if ((node.operands.empty() && class_of(node.op) != OpClass::control) ||
               node.op == Op::reindex || is_conversion(node.op) || is_user_layer(node.op) ||
               node.op == Op::carry || node.op == Op::result) {
      scanner_.unexpected("a type and shape, such as f32[2, 3]");
    } else {
      read_attributes(node);
      infer_result(graph, node);
    }
    if (!is_user_layer(node.op)) {
      drop_unset_flags(node.attributes);
    }
    if (!values_.emplace(name, graph.add(std::move(node))).second) {
      fail("%{} is defined twice", name);
    }
  }

  // In a graph, these count by being there.
  static void drop_unset_flags(Attributes &attributes) {
    for (const char *flag :
         {"direct", "each_call", "gaps", "grouped", "listed", "log", "merges", "partial",
          "per_tile", "stored", "unordered", "unrounded", "wide", "writable"}) {
      if (const auto found = attributes.find(flag);
          found != attributes.end() && found->second == Attribute(Dim(0))) {
        attributes.erase(found);
      }
    }
  }

  Op op() {
    const std::string name = scanner_.name();
    const auto op = op_named(name);
    if (!op) {
      fail("there is no op '{}'", name);
    }
    return *op;
  }

  void read_attributes(Node &node) {
    while (!scanner_.peek_word().empty() || scanner_.peek() == '"') {
      const std::string key = scanner_.name();
      scanner_.expect("=");
      if (!node.attributes.emplace(key, attribute(node)).second) {
        fail("the attribute '{}' is given twice", key);
      }
    }
    if (scanner_.accept("@")) {
      node.layer = scanner_.name();
    }
  }

  Attribute attribute(const Node &node) {
    DimParser dims(scanner_, symbols_, node.shape);
    switch (scanner_.peek()) {
      case '"':
        return scanner_.name();
      case '[':
        return dims.list();
      case '{':
        return tensor(node);
      default:
        return scanner_.at_real() ? Attribute(scanner_.real()) : Attribute(dims.sum());
    }
  }

  Tensor tensor(const Node &node) {
    const auto extents = static_extents(node.shape);
    if (!extents) {
      fail("a constant's shape must be static");
    }
    std::vector<double> reals;
    std::vector<int64_t> integers;
    scanner_.expect("{");
    for (bool is_first = true; !scanner_.accept("}"); is_first = false) {
      if (!is_first) {
        scanner_.expect(",");
      }
      if (is_float(node.type)) {
        reals.push_back(scanner_.real());
      } else {
        integers.push_back(scanner_.integer());
      }
    }
    return is_float(node.type) ? Tensor::of_reals(node.type, *extents, reals)
                               : Tensor::of_integers(node.type, *extents, integers);
  }

  Scanner &scanner_;
  Symbols symbols_;
  std::map<std::string, Value> values_;
};

// Counting is far quicker than reading them until there are too many.
void check_node_count(std::string_view text) {
  int64_t count = 0;
  bool starts_line = true;
  for (const char character : text) {
    count += starts_line && character == '%' ? 1 : 0;
    starts_line = character == '\n' || (starts_line && (character == ' ' || character == '\t'));
  }
  if (count > limits::nodes) {
    fail("it has {} nodes, which is over the limit of {}", count, limits::nodes);
  }
}

}  // namespace

Model parse_model(std::string_view text) {
  check_node_count(text);
  Scanner scanner(text);
  Model model;
  try {
    model = ModelParser(scanner).model();
  } catch (const Error &error) {
    fail("line {}: {}", scanner.line(), error.what());
  }
  verify(model);
  return model;
}

Graph parse_graph(std::string_view text) {
  Model model = parse_model(text);
  if (model.entries.size() != 1) {
    fail("expected one entry, and found {}", model.entries.size());
  }
  return std::move(model.entries[0].graph);
}

Dim parse_dim(std::string_view text, const Symbols &symbols, const Shape &shape) {
  Scanner scanner(text);
  Dim dim = DimParser(scanner, symbols, shape).sum();
  scanner.end_line();
  return dim;
}

}  // namespace frit
