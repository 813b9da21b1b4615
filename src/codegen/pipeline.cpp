#include "codegen/pipeline.h"

#include "codegen/anchors.h"
#include "codegen/user/compose.h"
#include "codegen/user/halide_errors.h"
#include "codegen/user/schedule.h"
#include "generators/arithmetic.h"
#include "ir/compose.h"
#include "ir/score_ops.h"
#include "kernel/layout.h"
#include "kernel/ports.h"
#include "planner/directives.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// These have no loops of their own: each element is summed where it is read, or by a template.
std::vector<Func> compose_other_products(Composer &composer, Value anchor) {
  std::vector<Func> products;
  for (const Value matmul : composer.kernel().nodes_of(Op::matmul)) {
    if (matmul != anchor) {
      products.push_back(compose_anchor(composer, composer.kernel()[matmul]));
      composer.define_whole(matmul, products.back());
    }
  }
  return products;
}

// Halide makes a repeated name unique with a suffix that starts at `$`.
std::map<std::string, std::vector<Func>> roles_of(const Func &anchor) {
  const auto functions = ir::build_environment({anchor.function()});
  std::map<std::string, std::vector<Func>> roles;
  for (const std::string &name : ir::topological_order({anchor.function()}, functions)) {
    roles[name.substr(0, name.find('$'))].emplace_back(functions.at(name));
  }
  return roles;
}

bool has_user_anchor(const Group &group) {
  return group.anchor && is_user_layer(group.anchor->op);
}

Schedule replacing_default(Group group, const KernelFamily &family, const std::string &name) {
  // The default's parameters would change nothing, and could share a name with the user's.
  ScheduleParameters unused;
  group.parameters = &unused;
  return named_schedule(name, schedule_of(family, group));
}

Func compose_outputs(Composer &composer, const Loops &loops, const std::vector<Var> &axes) {
  const Graph &kernel = composer.kernel();
  std::vector<Expr> elements;
  for (const NamedValue &output : kernel.outputs) {
    const Func value = composer.func_of(view_of(kernel, output.value).source, loops);
    elements.push_back(to_memory(value(axes), kernel[output.value].type));
  }
  Func output("output");
  if (is_multi_tensor(kernel)) {
    // With an update it is not inlined, so every input is read before any output is written.
    Func results("results");
    results(axes) = Halide::Tuple(elements);
    results(axes) = results(axes);
    output(axes) = results(axes);
  } else {
    output(axes) = Halide::Tuple(elements);
  }
  return output;
}

// Fixes every bound and stride, so that the kernel needs nothing of a buffer but its address.
std::vector<Halide::Parameter> lay_out(const Composer &composer, const Func &output,
                                       const Loops &loops) {
  const Graph &kernel = composer.kernel();
  // An empty kernel is never launched, and Halide's bounds are loose for a loop that may be empty.
  Shape counts;
  for (const Dim &extent : loops.extents) {
    counts.push_back(max(extent, 1));
  }
  const std::vector<Expr> extents = composer.symbols().reversed(counts);
  std::vector<Halide::Parameter> buffers = output.function().output_buffers();
  for (size_t index = 0; index < buffers.size(); ++index) {
    const std::vector<Expr> strides = composer.symbols().reversed(
        store_strides(kernel, kernel.outputs[index].value, loops).value());
    for (int axis = 0; axis < output.dimensions(); ++axis) {
      buffers[index].set_stride_constraint(axis, strides[axis]);
      if (index == 0) {  // Halide gives the others the same bounds
        buffers[index].set_min_constraint(axis, 0);
        buffers[index].set_extent_constraint(axis, extents[axis]);
      }
    }
  }
  return buffers;
}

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
        inner != nullptr &&
        ((outer->name == intrinsic::narrow_f16 && inner->name == intrinsic::widen_f16) ||
         (outer->name == intrinsic::narrow_bf16 && inner->name == intrinsic::widen_bf16));
    return cancels ? inner->args[0] : result;
  }
};

}  // namespace

KernelPipeline compose_kernel(const Graph &kernel, const Machine &machine,
                              ScheduleParameters &parameters) {
  const std::string name = schedule_named_in(kernel);
  bool has_user_schedule = !name.empty();
  ScheduleParameters unused;
  const Fusion fusion = describe_fusion(kernel, machine, has_user_schedule ? unused : parameters);
  const Decision decision = decide(fusion);
  const Loops loops = decision.choice.loops.value_or(fusion.loops);
  Group group{fusion, decision.choice};
  group.parameters = &parameters;
  group.loops = loops;
  group.extents = {loops.extents.rbegin(), loops.extents.rend()};
  Schedule schedule = has_user_schedule ? replacing_default(group, *decision.family, name)
                                        : schedule_of(*decision.family, group);

  Composer composer(kernel);
  const std::optional<Value> anchor = anchor_of(kernel);
  if (has_user_anchor(group)) {
    has_user_schedule = compose_user_anchor(composer, group, schedule, has_user_schedule);
  } else if (anchor) {
    composer.clamp_reads(has_user_schedule);
    const std::vector<Func> others = compose_other_products(composer, *anchor);
    group.output = compose_anchor(composer, kernel[*anchor], group.choice, schedule);
    group.roles = roles_of(group.output);
    for (const Func &other : others) {
      group.roles["other_product"].push_back(other);
    }
    // Only a template takes this hint.
    if (const auto summary = mask_summary(kernel[*anchor])) {
      group.roles["mask_summary"] = {composer.func_of(*summary, loops_of(kernel[*summary]))};
    }
    composer.clamp_reads(false);
  }
  if (anchor) {
    composer.define_anchor(*anchor, group.output);
  }
  // A sequential op builds its result in the output's memory, so it is the output itself.
  if (!anchor || class_of(kernel[*anchor].op) != OpClass::sequential) {
    group.output = compose_outputs(
        composer, loops,
        has_user_schedule ? familiar_axes(group) : std::vector<Var>(loops.extents.size()));
  }
  if (!anchor) {
    group.loads = composer.loads_over(loops);
  }
  return {group,
          schedule,
          composer.symbols(),
          composer.buffers(),
          lay_out(composer, group.output, loops),
          has_user_schedule};
}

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
    return finish(
        cancel_conversions(UseFixedStrides(pipeline.outputs).mutate(ir::strip_asserts(nest))));
  });
  lowered.add_custom_lowering_pass(&last, nullptr);
  return lowered.compile_to_module(arguments, symbol,
                                   target.with_feature(Halide::Target::NoBoundsQuery));
}

ir::Stmt cancel_conversions(const ir::Stmt &statement) {
  return CancelConversions().mutate(statement);
}

}  // namespace frit
