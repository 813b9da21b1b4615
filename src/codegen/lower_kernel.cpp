#include "codegen/lower_kernel.h"

#include <algorithm>
#include "codegen/user/halide_errors.h"
#include "generators/arithmetic.h"
#include "ir/error.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Halide asserts that an output's strides are as they were fixed, but still fetches symbolic ones.
class UseFixedStrides : public ir::IRMutator {
 public:
  explicit UseFixedStrides(const std::vector<Halide::Parameter> &outputs) : outputs_(outputs) {}

 private:
  using IRMutator::visit;

  Expr visit(const ir::Call *op) override {
    for (const Halide::Parameter &output : outputs_) {
      if (op->name == ir::Call::buffer_get_stride &&
          op->args[0].as<ir::Variable>()->name == output.name() + ".buffer") {
        return output.stride_constraint(static_cast<int>(ir::as_const_int(op->args[1]).value()));
      }
    }
    return IRMutator::visit(op);
  }

  const std::vector<Halide::Parameter> &outputs_;
};

class LastPass : public ir::IRMutator {
 public:
  explicit LastPass(std::function<ir::Stmt(const ir::Stmt &)> pass) : pass_(std::move(pass)) {}

  using IRMutator::mutate;
  ir::Stmt mutate(const ir::Stmt &statement) override { return pass_(statement); }

 private:
  std::function<ir::Stmt(const ir::Stmt &)> pass_;
};

class CancelConversions : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::Call *op) override {
    Expr result = IRMutator::visit(op);
    const auto *outer = result.as<ir::Call>();
    const auto *inner = outer->args.size() == 1 ? outer->args[0].as<ir::Call>() : nullptr;
    const bool cancels =
        inner != nullptr && std::ranges::any_of(element_types, [&](const TypeInfo &info) {
          return outer->name == intrinsic::narrow(info.type) &&
                 inner->name == intrinsic::widen(info.type);
        });
    return cancels ? inner->args[0] : result;
  }
};

// Where the lanes of an index differ by constants, Halide loads a ramp that covers them and
// shuffles it. That ramp starts at a bound, which may lie before them all, and outside the buffer.
class TrimShuffledLoads : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::Shuffle *op) override {
    const auto *load = op->vectors.size() == 1 ? op->vectors[0].as<ir::Load>() : nullptr;
    const auto *ramp = load == nullptr ? nullptr : load->index.as<ir::Ramp>();
    const int first = std::ranges::min(op->indices);
    const bool is_strided = op->is_slice() && first < op->slice_stride();
    if (ramp == nullptr || ramp->base.type().is_vector() || first == 0 || is_strided ||
        !ir::is_const_one(load->predicate)) {
      return IRMutator::visit(op);
    }
    const int lanes = ramp->lanes - first;
    const Expr start = ir::simplify(ramp->base + ramp->stride * first);
    const Expr trimmed =
        ir::Load::make(load->type.with_lanes(lanes), load->name,
                       lanes == 1 ? start : ir::Ramp::make(start, ramp->stride, lanes), load->image,
                       load->param, ir::const_true(lanes), {});
    std::vector<int> indices = op->indices;
    for (int &index : indices) {
      index -= first;
    }
    return ir::Shuffle::make({mutate(trimmed)}, indices);
  }
};

}  // namespace

Halide::Module lower_kernel(KernelPipeline &pipeline, const Halide::Target &target,
                            const std::string &symbol,
                            const std::function<ir::Stmt(const ir::Stmt &)> &finish) {
  pipeline.schedule.apply(pipeline.group);

  std::vector<Halide::Argument> arguments;
  for (const Halide::Parameter &input : pipeline.inputs) {
    arguments.emplace_back(input.name(), Halide::Argument::InputBuffer, input.type(), 1,
                           Halide::ArgumentEstimates());
  }
  for (const Halide::Param<int> &parameter : pipeline.symbols.parameters()) {
    arguments.push_back(parameter);
  }
  if (pipeline.tiles) {
    arguments.push_back(pipeline.tiles->tile);
  }
  Halide::Pipeline lowered(pipeline.group.output);
  // The artifact's entry checks the shapes, once. The checks that Halide adds after this pass, of
  // allocations and tasks, stay.
  LastPass last([&](const ir::Stmt &nest) {
    if (pipeline.has_user_schedule) {
      refuse_short_bounds(nest);
    }
    // Left alone, this would be a kernel that does nothing.
    if (const auto *only = nest.as<ir::Evaluate>();
        only != nullptr &&
        ir::Call::as_intrinsic(only->value, {ir::Call::unreachable}) != nullptr) {
      fail("its schedule reaches outside a buffer");
    }
    const ir::Stmt safe = TrimShuffledLoads().mutate(ir::strip_asserts(nest));
    const ir::Stmt plain = cancel_conversions(UseFixedStrides(pipeline.outputs).mutate(safe));
    return finish(pipeline.tiles ? for_each_tile(plain, *pipeline.tiles) : plain);
  });
  lowered.add_custom_lowering_pass(&last, nullptr);
  Halide::Module module = lowered.compile_to_module(
      arguments, symbol, target.with_feature(Halide::Target::NoBoundsQuery));
  if (pipeline.tiles) {
    std::erase_if(module.functions().back().args, [&](const ir::LoweredArgument &argument) {
      return argument.name == pipeline.tiles->tile.name();
    });
  }
  return module;
}

ir::Stmt cancel_conversions(const ir::Stmt &statement) {
  return CancelConversions().mutate(statement);
}

}  // namespace frit
