#include "codegen/user/classify.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "codegen/user/instance.h"
#include "codegen/user/row_folds.h"
#include "generators/arithmetic.h"
#include "ir/compose.h"
#include "kernel/machine.h"
#include "plugins/registry.h"
#include "schedules/any/user_stencil/choose.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Of an operand that is read at indices of which nothing is known.
constexpr double guessed_reads = 16;

class Classifier {
 public:
  Classifier(const LayerInstance &layer, size_t output, const std::vector<Array> &inputs,
             const Symbols &symbols)
      : layer_(layer),
        output_(layer.outputs[output]),
        shape_(layer.shapes[output]),
        inputs_(inputs),
        symbols_(symbols),
        element_(output_) {
    for (const Func &func : funcs_behind(output_)) {
      if (func.has_update_definition()) {
        reductions_.push_back(func);
      }
    }
  }

  Array add(Attributes attributes) const {
    Builder &builder = inputs_[0].builder();
    Node node{.type = result_type(),
              .shape = shape_,
              .attributes = std::move(attributes),
              .layer = builder.layer_name()};
    std::vector<Array> operands = inputs_;
    if (const auto seen = pointwise_operands()) {
      node.op = Op::user_map;
      operands = *seen;
      for (size_t index = 0; index < inputs_.size(); ++index) {
        node.attributes[fmt::format("shape_{}", index)] = inputs_[index].shape();
      }
    } else if (const auto op = row_op()) {
      node.op = *op;
    } else {
      node.op = Op::user_stencil;
      node.attributes["repeats"] = repeats();
    }
    for (const Array &operand : operands) {
      node.operands.push_back(operand.value());
    }
    return builder.array(builder.graph().add(std::move(node)));
  }

 private:
  int rank() const { return output_.dimensions(); }

  // 16-bit floats are computed as float32, and come out as they went in.
  ElementType result_type() const {
    const ElementType type = element_type_of(output_.type());
    const auto real =
        std::ranges::find_if(inputs_, [](const Array &input) { return is_float(input.type()); });
    const bool is_narrow = real != inputs_.end() && is_narrow_float(real->type());
    return type == ElementType::f32 && is_narrow ? real->type() : type;
  }

  // The index of an axis that is read at one place, which is a constant or one of the output's own
  // coordinates. One past the input's end reads its last element, as everywhere.
  std::optional<Dim> pointwise_index(const ir::Interval &read, const Dim &extent) const {
    if (!read.is_bounded() || !ir::equal(read.min, read.max)) {
      return std::nullopt;
    }
    if (const auto constant = ir::as_const_int(read.min)) {
      return max(min(*constant, extent - 1), 0);
    }
    for (int axis = 0; axis < rank(); ++axis) {
      if (ir::equal(read.min, Footprints::corner(axis))) {
        const int position = rank() - 1 - axis;
        const Dim index = axes_of(shape_)[position];
        return always_at_most(shape_[position], extent) ? index : max(min(index, extent - 1), 0);
      }
    }
    return std::nullopt;
  }

  std::optional<std::vector<Array>> pointwise_operands() const {
    if (!reductions_.empty()) {
      return std::nullopt;
    }
    Builder &builder = inputs_[0].builder();
    std::vector<Array> operands;
    std::vector<Expr> values;
    for (const Array &input : inputs_) {
      const Func &func = layer_.inputs[operands.size()];
      values.push_back(ir::make_zero(func.type()));
      if (!element_.is_read(func)) {
        operands.push_back(builder.filled(input.type(), shape_, 0));
        continue;
      }
      Indices indices;
      for (int axis = 0; axis < input.rank(); ++axis) {
        const auto index =
            pointwise_index(element_.box(func)[input.rank() - 1 - axis], input.extent(axis));
        if (!index) {
          return std::nullopt;
        }
        indices.push_back(*index);
      }
      operands.push_back(builder.array(reindex(builder.graph(), input.value(), shape_, indices)));
    }
    const Expr value = expression_of(layer_, output_, values);
    for (int position = 0; position < rank(); ++position) {
      if (ir::expr_uses_var(value, output_.args()[rank() - 1 - position].name())) {
        const Attributes coordinate = {{"value", axes_of(shape_)[position]}};
        operands.push_back(builder.array(
            builder.graph().add({Op::iota, ElementType::i32, shape_, {}, coordinate})));
      }
    }
    return operands;
  }

  std::optional<Op> row_op() const {
    const Array &rows = inputs_[0];
    if (reductions_.empty() || rows.rank() == 0 || !element_.is_read(layer_.inputs[0])) {
      return std::nullopt;
    }
    const Expr length = symbols_.expression(rows.extent(-1));
    if (shape_ == rows.shape()) {
      std::vector<Expr> row(rank(), 1);
      row[0] = length;
      if (folds_one_row({output_, row}, length)) {
        return Op::user_row;
      }
    }
    const bool has_one_a_row =
        element_count(shape_) * rows.extent(-1) == element_count(rows.shape());
    return has_one_a_row && folds_one_row(element_, length) ? std::optional(Op::user_reduce)
                                                            : std::nullopt;
  }

  // Whether a block reads one row of the first input, and one value of each reduction along it.
  bool folds_one_row(const Footprints &block, const Expr &length) const {
    const auto is_point = [](const ir::Interval &read) {
      return read.is_bounded() && ir::can_prove(read.min == read.max);
    };
    return std::ranges::all_of(block.box(layer_.inputs[0]).bounds | std::views::drop(1),
                               is_point) &&
           std::ranges::all_of(reductions_, [&](const Func &func) {
             const auto plain = plain_fold_of(func);
             return plain && ir::can_prove(plain->step.extent == length) &&
                    std::ranges::all_of(block.box(func).bounds, is_point);
           });
  }

  Shape repeats() const {
    Shape repeats;
    for (const Array &input : inputs_) {
      const Func &func = layer_.inputs[repeats.size()];
      const auto window = element_.is_read(func) ? element_.volume(func) : 0;
      const double reads =
          nominal(element_count(shape_)) * (window ? static_cast<double>(*window) : guessed_reads);
      const double each = std::ceil(reads / std::max(nominal(element_count(input.shape())), 1.0));
      const bool is_staged = window && *window <= largest_staged_window;
      repeats.emplace_back(is_staged ? 1 : static_cast<int64_t>(std::min(each, 1e9)));
    }
    return repeats;
  }

  const LayerInstance &layer_;
  Func output_;
  const Shape &shape_;
  const std::vector<Array> &inputs_;
  const Symbols &symbols_;
  Footprints element_;
  std::vector<Func> reductions_;
};

std::vector<Array> add_layer(const std::string &name, const std::vector<Array> &inputs,
                             const CustomParameters &parameters) {
  if (inputs.empty()) {
    fail("{} is given no input", name);
  }
  const Symbols symbols(inputs[0].builder().graph());
  std::vector<LayerInput> described;
  for (const Array &input : inputs) {
    described.push_back({computed_type(input.type()), input.shape()});
  }
  const LayerInstance layer(name, parameters, described, symbols);

  Attributes attributes = {{"class", name}};
  for (const auto &[key, value] : parameters) {
    attributes["set_" + key] = value;
  }
  std::vector<Array> outputs;
  for (size_t output = 0; output < layer.outputs.size(); ++output) {
    attributes["output"] = Dim(static_cast<int64_t>(output));
    outputs.push_back(Classifier(layer, output, inputs, symbols).add(attributes));
  }
  return outputs;
}

}  // namespace

CustomOps user_layers() {
  CustomOps layers;
  for (const std::string &name : registered_names("layer")) {
    layers[name] = [name](const std::vector<Array> &inputs, const CustomParameters &parameters) {
      return add_layer(name, inputs, parameters);
    };
  }
  return layers;
}

}  // namespace frit
