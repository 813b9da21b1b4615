#include "frontend/onnx/scope.h"

#include <utility>

#include "frontend/control_flow.h"
#include "frontend/layers.h"
#include "ir/codes.h"

namespace frit::onnx {
namespace {

// Enough for any shape, list of axes or list of pads.
constexpr int64_t max_baked_elements = 64;

// Such an initializer shapes the graph. Any other is a parameter, which a user may replace.
bool is_structural(const Tensor &tensor) {
  return tensor.extents().empty() || tensor.size() == 0 ||
         (!is_float(tensor.type()) && tensor.size() <= max_baked_elements);
}

// Two bodies may give one name to different tensors. That of the model's graph keeps it.
std::string unique_name(Translation &translation, bool is_nested, const std::string &name,
                        const Tensor &tensor) {
  const auto is_free = [&](const std::string &candidate) {
    if (is_nested && translation.file.graph.initializers.contains(candidate)) {
      return false;
    }
    const auto [kept, is_new] = translation.weights.emplace(candidate, tensor);
    return is_new || kept->second == tensor;
  };
  std::string unique = name;
  for (int count = 2; !is_free(unique); ++count) {
    unique = fmt::format("{}.{}", name, count);
  }
  return unique;
}

// It keeps its name, so that another value for it is refused at load.
Array baked(Builder &builder, const std::string &name, const Tensor &tensor) {
  const Array value = builder.constant(tensor);
  builder.add(Op::copy, {value}, {{"name", name}});
  return value;
}

}  // namespace

Scope::Scope(Translation &translation)
    : translation_(translation), body_(translation.file.graph), opset_(translation.file.opset) {}

Scope::Scope(Scope &outer, const Body &body)
    : translation_(outer.translation_),
      body_(body),
      opset_(outer.opset_),
      depth_(outer.depth_ + 1),
      outer_(&outer),
      prefix_(outer.prefix_),
      arguments_(outer.arguments_),
      left_out_(outer.left_out_) {
  check_limits();
}

Scope::Scope(const Scope &caller, const Function &function, Attributes arguments)
    : translation_(caller.translation_),
      body_(function.body),
      opset_(function.opset),
      depth_(caller.depth_ + 1),
      prefix_(builder().layer_name() + "/"),
      arguments_(std::move(arguments)) {
  check_limits();
}

void Scope::check_limits() {
  if (depth_ > max_nesting) {
    fail("graphs and functions nest more than {} deep, or a function calls itself", max_nesting);
  }
  // A body with no nodes takes time too.
  translation_.expanded_nodes += std::ssize(body_.nodes) + 1;
  if (translation_.expanded_nodes > max_expanded_nodes) {
    fail("the model's branches, loops and functions come to more than the limit of {} nodes",
         max_expanded_nodes);
  }
}

void Scope::define(const std::string &name, const Array &value) {
  if (body_.initializers.contains(name) ||
      !values_.emplace(name, translation_.known.folded(value)).second) {
    fail("the name '{}' is given to two values", name);
  }
  left_out_.erase(name);
}

Node Scope::resolved(Node node) const {
  for (std::string &input : node.inputs) {
    if (left_out_.contains(input)) {
      input.clear();
    }
  }
  for (auto &[name, attribute] : std::exchange(node.attributes, {})) {
    const auto *reference = std::get_if<Reference>(&attribute);
    if (reference == nullptr) {
      node.attributes.emplace(name, std::move(attribute));
    } else if (arguments_.contains(reference->name)) {
      node.attributes.emplace(name, arguments_.at(reference->name));
    }
  }
  return node;
}

Array Scope::value_of(const std::string &name) {
  const Array value = find(name);
  const bool stays_outside = values_.contains(name) || has_four_bits(value) ||
                             translation_.known.of(value.value()) ||
                             builder().graph()[value.value()].op == Op::weight;
  return stays_outside ? value : entered(value);
}

Array Scope::find(const std::string &name) {
  if (const auto found = values_.find(name); found != values_.end()) {
    return found->second;
  }
  const auto initializer = body_.initializers.find(name);
  if (initializer == body_.initializers.end()) {
    if (outer_ == nullptr) {
      fail("'{}' is not an input, an initializer or the output of a node", name);
    }
    return outer_->find(name);
  }
  if (const auto *unsupported = std::get_if<Unsupported>(&initializer->second)) {
    fail("initializer '{}': {}", name, unsupported->reason);
  }
  if (const auto *nibbles = std::get_if<Nibbles>(&initializer->second)) {
    return values_.emplace(name, unpacked(name, *nibbles)).first->second;
  }
  const auto &tensor = std::get<Tensor>(initializer->second);
  const Array value =
      is_structural(tensor)
          ? baked(builder(), unique_name(translation_, depth_ > 0, name, tensor), tensor)
          : weight(name, tensor);
  values_.emplace(name, value);
  return value;
}

Array Scope::constant(const std::string &name, const Tensor &tensor) {
  return tensor.size() <= max_baked_elements ? builder().constant(tensor) : weight(name, tensor);
}

std::optional<Numbers> Scope::numbers_of(const Array &value) {
  const frit::Node &node = builder().graph()[value.value()];
  if (node.op == Op::weight) {
    const auto &[name, tensor] = *translation_.weights.find(node.text("name"));
    baked(builder(), name, tensor);
    return onnx::numbers_of(tensor);
  }
  return translation_.known.of(value.value());
}

// A row that is whole bytes is unpacked by itself, so that a view of it keeps simple indices.
Array Scope::unpacked(const std::string &name, const Nibbles &nibbles) {
  const Shape shape(nibbles.extents.begin(), nibbles.extents.end());
  const Dim length = !shape.empty() && shape.back() != 0 && always_divides(2, shape.back())
                         ? shape.back()
                         : element_count(shape);
  const Array bytes = reshape(constant(name, nibbles.bytes),
                              {element_count(shape) / max(length, 1), ceil_divide(length, 2)});
  Array values = builder().array(unpack_bytes(builder().graph(), bytes.value(), length, 4));
  if (nibbles.is_signed) {
    const Array sign = builder().filled(values.type(), {}, 8);
    const Array moved = binary(Op::bit_xor, values, sign) & builder().filled(values.type(), {}, 15);
    values = cast(cast(moved, ElementType::i32) - 8, ElementType::i8);
  }
  values = reshape(values, shape);
  translation_.nibbles.insert(values.value());
  return values;
}

Array Scope::weight(const std::string &name, const Tensor &tensor) {
  return builder().weight(unique_name(translation_, depth_ > 0, name, tensor), tensor);
}

}  // namespace frit::onnx
