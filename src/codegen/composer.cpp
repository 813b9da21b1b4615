#include "codegen/composer.h"

#include <cmath>
#include <ranges>

#include "codegen/generator_call.h"
#include "codegen/user/compose.h"
#include "generators/arithmetic.h"
#include "generators/bitcast.h"
#include "ir/compose.h"
#include "ir/error.h"
#include "kernel/strides.h"

namespace frit {
namespace {

// A pad or a concat evaluates an element even of an empty operand, and that must be no fault.
Expr is_empty(const Node &node, Symbols &symbols) {
  const Dim count = element_count(node.shape);
  return count.range().min > 0 ? Halide::Internal::const_false() : symbols.expression(count) == 0;
}

Expr constant_of(const Tensor &value) {
  const Halide::Type type = computed_type(value.type());
  if (value.size() != 1) {
    fail("a kernel's constants must have one element");
  }
  if (type.is_float()) {
    return Halide::Internal::make_const(type, value.real(0));
  }
  return Halide::Internal::make_const(type, value.integer(0));
}

bool is_clamp(const Graph &kernel, const Node &node) {
  if ((node.op != Op::minimum && node.op != Op::maximum) || !is_float(node.type)) {
    return false;
  }
  const auto bound = uniform_value(kernel, node.operands[1]);
  return bound && !std::isnan(*bound);
}

}  // namespace

Composer::Composer(const Graph &kernel) : kernel_(kernel), symbols_(kernel) {
  for (const Value input : kernel.nodes_of(Op::input)) {
    Halide::Parameter buffer(memory_type(kernel[input].type), /*is_buffer=*/true, 1,
                             fmt::format("input_{}", buffers_.size()));
    buffers_.emplace(input, buffer);
    // A bare load, as the address is known to be in bounds, and Halide's looser analysis can
    // conclude that it is not.
    redirect(input, [this, buffer](const Dim &address, const std::vector<Expr> &axes) {
      return Halide::Internal::Load::make(buffer.type(), buffer.name(),
                                          symbols_.expression(address, axes), {}, buffer,
                                          Halide::Internal::const_true(), {});
    });
  }
}

std::vector<Halide::Parameter> Composer::buffers() const {
  const auto values = buffers_ | std::views::values;
  return {values.begin(), values.end()};
}

Func Composer::func_of(Value value, const Loops &loops) {
  const std::pair key(value, text_of(loops.extents) + text_of(loops.indices));
  if (!funcs_.contains(key)) {
    funcs_.emplace(key, build(value, loops));
  }
  return funcs_.at(key);
}

void Composer::define_anchor(Value anchor, Func func) {
  anchors_.emplace(anchor, std::move(func));
}

void Composer::define_whole(Value value, Func func) {
  wholes_.emplace(value, std::move(func));
}

Composer::Reader Composer::reader_of(Value input) const {
  return readers_.at(input);
}

void Composer::redirect(Value input, Reader reader) {
  readers_[input] = std::move(reader);
}

Func Composer::build(Value value, const Loops &loops) {
  const Node &node = kernel_[value];
  if (is_anchor(node.op) && !wholes_.contains(value)) {
    const Func &anchor = anchors_.at(value);
    if (anchor.dimensions() == std::ssize(loops.extents)) {
      return anchor;
    }
    Func along_row;
    along_row(Var(), _) = anchor(_);
    return along_row;
  }
  if (node.op == Op::reindex) {
    return func_of(node.operands[0],
                   {loops.extents, substitute(node.dims("indices"), loops.indices)});
  }
  if (node.op == Op::gather) {
    return gather(node, loops);
  }
  if (class_of(node.op) == OpClass::map && node.op != Op::bitcast) {
    std::vector<Func> operands;
    for (const Value operand : node.operands) {
      operands.push_back(func_of(operand, loops));
    }
    if (node.op == Op::user_map) {
      return compose_user_map(*this, node, operands);
    }
    if (node.op == Op::check) {
      return GeneratorCall("check")
          .set("fault", node.text("fault"))
          .bind("x", operands[0])
          .bind("is_valid", operands[1])
          .bind("is_empty", is_empty(node, symbols_))
          .result();
    }
    operands.resize(3, Func(operands[0]));
    return GeneratorCall("pointwise")
        .set("is_clamp", is_clamp(kernel_, node) ? "true" : "false")
        .set("op", std::string(name_of(is_unrounded(node) ? Op::copy : node.op)))
        .set("result_type", std::string(name_of(node.type)))
        .bind("x", operands[0])
        .bind("y", operands[1])
        .bind("z", operands[2])
        .result();
  }
  const std::vector<Var> axes = over({}, static_cast<int>(loops.extents.size()));
  std::vector<Expr> element(axes.rbegin(), axes.rend());
  for (size_t axis = 0; clamps_reads_ && axis < element.size(); ++axis) {
    element[axis] = Halide::clamp(element[axis], 0, symbols_.expression(loops.extents[axis] - 1));
  }
  Func func;
  if (node.op == Op::bitcast) {
    const auto [source, indices] = view_of(kernel_, node.operands[0]);
    const Expr operand = kernel_[source].op == Op::input
                             ? leaf(source, substitute(indices, loops.indices), element)
                             : func_of(node.operands[0], loops)(axes);
    func(axes) = bitcast(operand, kernel_[source].type, node.type);
  } else {
    func(axes) = leaf(value, loops.indices, element);
  }
  if (node.op == Op::input) {
    loads_.emplace(text_of(loops.extents), Load{func, flatten(loops.indices, node.shape)});
  }
  return func;
}

std::vector<Load> Composer::take_loads(const Loops &loops) {
  funcs_.clear();
  const auto [first, end] = loads_.equal_range(text_of(loops.extents));
  const auto loads = std::ranges::subrange(first, end) | std::views::values;
  return {loads.begin(), loads.end()};
}

Func Composer::gather(const Node &node, const Loops &loops) {
  const auto axis = node.integer("axis");
  const Dim &extent = kernel_[node.operands[0]].shape[axis];
  Loops choices = loops;
  choices.indices[axis] = Dim::axis(static_cast<int>(loops.extents.size()), extent);
  choices.extents.push_back(extent);
  // To a schedule, a gather is one load, from about where its own element lies.
  auto others = loads_;
  const Func gathered = GeneratorCall("gather")
                            .bind("data", func_of(node.operands[0], choices))
                            .bind("indices", func_of(node.operands[1], loops))
                            .bind("extent", symbols_.expression(extent))
                            .bind("is_empty", is_empty(node, symbols_))
                            .result();
  loads_ = std::move(others);
  loads_.emplace(text_of(loops.extents),
                 Load{gathered, main_address(kernel_, node.operands[0]).substitute(loops.indices)});
  return gathered;
}

Expr Composer::leaf(Value value, const Indices &indices, const std::vector<Expr> &axes) const {
  const Node &node = kernel_[value];
  if (wholes_.contains(value)) {
    std::vector<Expr> place;
    for (const Dim &index : indices | std::views::reverse) {
      place.push_back(symbols_.expression(index, axes));
    }
    return wholes_.at(value)(place);
  }
  switch (node.op) {
    case Op::input:
      return from_memory(readers_.at(value)(flatten(indices, node.shape), axes), node.type);
    case Op::iota:
      return symbols_.expression(node.dim("value").substitute(indices), axes,
                                 computed_type(node.type));
    case Op::constant:
      return constant_of(node.tensor("value"));
    default:
      fail("a kernel cannot hold {}", name_of(node.op));
  }
}

}  // namespace frit
