#include "codegen/anchors.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cuda/inline.h"
#include "codegen/generator_call.h"
#include "generators/arithmetic.h"
#include "ir/codes.h"
#include "ir/compose.h"
#include "ir/key_bounds.h"
#include "ir/score_ops.h"
#include "kernel/accesses.h"
#include "kernel/layout.h"

namespace frit {
namespace {

Shape positions_of(const Shape &image) {
  return {image.begin() + 1, image.end() - 1};
}

std::string generator_of(const Node &anchor) {
  return has_codes(anchor) ? "matmul_of_codes" : std::string(name_of(anchor.op));
}

class AnchorComposer {
 public:
  AnchorComposer(Composer &composer, const Node &anchor, const Choice &choice,
                 const Schedule &schedule, Expr rows)
      : composer_(composer),
        kernel_(composer.kernel()),
        anchor_(anchor),
        choice_(choice),
        rows_(std::move(rows)),
        call_(schedule.generator.empty() ? generator_of(anchor) : schedule.generator,
              schedule.order) {}

  Func compose() {
    for (const char *key : {"codes", "combine", "masked_rows", "score"}) {
      if (anchor_.attributes.contains(key)) {
        call_.set(key, anchor_.text(key));
      }
    }
    for (const char *key : {"epsilon", "scale"}) {
      if (anchor_.attributes.contains(key)) {
        call_.set(key, fmt::format("{}", anchor_.real(key)));
      }
    }
    if (anchor_.attributes.contains("log")) {
      call_.set("log", "true");
    }
    // Floats of any width are summed as float32 anyway.
    if (anchor_.attributes.contains("wide") && is_integer(anchor_.type)) {
      call_.set("wide", "true");
    }
    bind_inputs();
    return call_.result();
  }

 private:
  void bind_inputs() {
    switch (anchor_.op) {
      case Op::matmul:
        call_.bind("a", factor(0)).bind("rows", rows()).bind("depth", extent(0, 0));
        bind_right("b");
        if (has_codes(anchor_)) {
          bind_groups();
        }
        break;
      case Op::convolution:
        bind_convolution();
        break;
      case Op::pool:
        call_.bind("image", operand(0));
        bind_window(anchor_.dims("window"));
        break;
      case Op::attention:
        bind_attention();
        break;
      case Op::attention_level:
      case Op::attention_gradient:
        bind_score_op();
        break;
      case Op::norm_gradient:
        call_.set("centred", anchor_.integer("centred") == 1 ? "true" : "false");
        call_.bind("x", operand(0)).bind("normed", operand(1)).bind("length", extent(0, 0));
        break;
      case Op::scatter:
        bind_scatter();
        break;
      case Op::suppress:
        call_.set("count", anchor_.shape.back().text());
        call_.bind("candidates", operand(0)).bind("conflicts", operand(1));
        break;
      case Op::cumcount:
        call_.set("values", anchor_.dim("values").text());
        call_.bind("x", operand(0)).bind("length", extent(0, 0));
        break;
      case Op::argsort:
        call_.set("descending", anchor_.integer("descending") == 1 ? "true" : "false");
        call_.set("merges", anchor_.attributes.contains("merges") ? "true" : "false");
        if (anchor_.attributes.contains("segment")) {
          call_.set("segment", anchor_.dim("segment").text());
        }
        [[fallthrough]];
      default:
        call_.bind("x", operand(0)).bind("length", extent(0, 0));
    }
  }

  const Shape &shape_of(size_t operand) const { return kernel_[anchor_.operands[operand]].shape; }

  // Of an operand's axis, counted from the innermost.
  Expr extent(size_t operand, int axis) const {
    return composer_.symbols().expression(shape_of(operand).rbegin()[axis]);
  }

  Expr rows() const {
    return rows_.defined() ? rows_
                           : composer_.symbols().expression(loops_of(anchor_).extents.rbegin()[1]);
  }

  Func operand(size_t index) {
    return composer_.func_of(anchor_.operands[index], choice_.operand_loops.value_or(
                                                          operand_loops(kernel_, anchor_, index)));
  }

  // An operand of fast-math products, which would turn x * 0 into 0 and drop its checks for NaN.
  Func factor(size_t index, const Loops &loops) {
    Func func = composer_.func_of(anchor_.operands[index], loops);
    if (is_plain_load(kernel_, anchor_.operands[index])) {
      return func;
    }
    Func hidden;
    hidden(_) = optimization_barrier(func(_));
    return hidden;
  }

  Func factor(size_t index) { return factor(index, operand_loops(kernel_, anchor_, index)); }

  // Packed panels can be read up to their full width, which spares the inner loop a clamp.
  void bind_right(const std::string &input) {
    Loops loops = operand_loops(kernel_, anchor_, 1);
    if (const int panel = choice_.panel_columns;
        panel > 1 && is_plain_load(kernel_, anchor_.operands[1])) {
      Loops wide = loops;
      wide.extents.back() = ceil_divide(loops.extents.back(), panel) * panel;
      wide.indices = substitute(loops.indices, axes_of(wide.extents));
      const Read read = accesses_of(kernel_, anchor_.operands[1], wide.indices).at(0);
      const Shape &buffer = kernel_[read.value].shape;
      const Dim address = flatten(read.indices, buffer);
      if (always_at_most(0, address) && always_at_most(address + 1, element_count(buffer))) {
        loops = wide;
      }
    }
    columns_ = loops.extents.back();
    call_.bind(input, factor(1, loops)).bind("columns", composer_.symbols().expression(columns_));
  }

  void bind_groups() {
    const auto by_groups = [&](size_t index) {
      const Shape shape = {shape_of(index)[0], columns_};
      return composer_.func_of(anchor_.operands[index], {shape, axes_of(shape)});
    };
    const bool has_gains = anchor_.operands.size() > codes_operand::gains;
    const bool has_zeros = uniform_value(kernel_, anchor_.operands[codes_operand::zeros]) != 0;
    call_.set("group", (shape_of(0).back() / shape_of(codes_operand::scales)[0]).text())
        .set("has_zeros", has_zeros ? "true" : "false")
        .bind("scales", by_groups(codes_operand::scales))
        .bind("zeros", by_groups(codes_operand::zeros))
        .bind("gains", operand(has_gains ? codes_operand::gains : codes_operand::left));
  }

  void bind_window(const Shape &taps) {
    const Symbols &symbols = composer_.symbols();
    call_.bind("extents", symbols.reversed(positions_of(shape_of(0))));
    call_.bind("taps", symbols.reversed(taps));
    for (const char *key : {"strides", "dilations", "before"}) {
      call_.bind(key, symbols.reversed(anchor_.dims(key)));
    }
  }

  void bind_convolution() {
    const Symbols &symbols = composer_.symbols();
    call_.set("groups", std::to_string(anchor_.integer("groups")))
        .bind("image", factor(0))
        .bind("channels", extent(0, 0))
        .bind("pixels", rows())
        .bind("places", symbols.reversed(positions_of(anchor_.shape)));
    bind_right("filters");
    bind_window({shape_of(1).begin(), shape_of(1).end() - 2});
  }

  void bind_attention() {
    Func mask;
    if (anchor_.operands.size() > 3) {
      mask = operand(3);
    } else {
      mask(over({}, anchor_.rank())) = -0.0F;
    }
    Func bounds;
    if (has_key_bounds(kernel_, anchor_)) {
      bounds = operand(4);
    } else {
      bounds(over({}, anchor_.rank())) = extent(1, 1);
    }
    call_.bind("bounds", bounds);
    call_.set("causal", anchor_.integer("causal") == 1 ? "true" : "false")
        .bind("q", factor(0))
        .bind("k", factor(1))
        .bind("v", factor(2))
        .bind("mask", mask)
        .bind("query_count", extent(0, 1))
        .bind("key_count", extent(1, 1))
        .bind("depth", extent(0, 0))
        .bind("width", extent(2, 0));
  }

  void bind_score_op() {
    call_.set("causal", std::to_string(anchor_.integer("causal")));
    if (is_gated(anchor_)) {
      call_.set("is_gated", "true");
    }
    call_.bind("q", factor(0)).bind("k", factor(1)).bind("mask", operand(2));
    call_.bind("query_count", extent(0, 1)).bind("key_count", extent(1, 1));
    call_.bind("depth", extent(0, 0));
    if (anchor_.op == Op::attention_gradient) {
      // Every input must be bound, even those that are not read.
      const size_t gate = is_gated(anchor_) ? score_operand::a : score_operand::q;
      call_.bind("v", factor(3)).bind("level", operand(4)).bind("factor", operand(5));
      call_.bind("a", factor(gate)).bind("b", factor(gate + 1)).bind("offset", operand(gate + 2));
      call_.bind("width", extent(3, 0)).bind("gate_depth", extent(gate, 0));
    }
  }

  void bind_scatter() {
    const int axis = anchor_.rank() - 1 - static_cast<int>(anchor_.integer("axis"));
    Func updates;
    updates(_) = to_memory(operand(2)(_), anchor_.type);
    call_.set("axis", std::to_string(axis))
        .set("type", std::string(name_of(anchor_.type)))
        .bind("indices", operand(1))
        .bind("updates", updates)
        .bind("extent", extent(0, axis))
        .bind("count", extent(1, axis));
  }

  Composer &composer_;
  const Graph &kernel_;
  const Node &anchor_;
  const Choice &choice_;
  Expr rows_;
  Dim columns_;  // at which the right operand can be read, and so can its scales
  GeneratorCall call_;
};

}  // namespace

Func compose_anchor(Composer &composer, const Node &anchor, const Choice &choice,
                    const Schedule &schedule, const Expr &rows) {
  return AnchorComposer(composer, anchor, choice, schedule, rows).compose();
}

}  // namespace frit
