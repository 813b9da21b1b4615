#include "codegen/pipeline.h"

#include "codegen/anchors.h"
#include "codegen/user/compose.h"
#include "codegen/user/schedule.h"
#include "generators/arithmetic.h"
#include "ir/compose.h"
#include "ir/score_ops.h"
#include "kernel/layout.h"
#include "kernel/ports.h"
#include "kernel/strip_sums.h"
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

// Those that share the rows of the last, which is the anchor.
std::vector<Func> compose_other_reductions(Composer &composer, Value anchor, const Choice &choice,
                                           const Schedule &schedule) {
  std::vector<Func> results;
  for (const Value reduce : composer.kernel().nodes_of(Op::reduce)) {
    if (reduce != anchor && composer.kernel()[anchor].op == Op::reduce) {
      results.push_back(compose_anchor(composer, composer.kernel()[reduce], choice, schedule));
      composer.define_anchor(reduce, results.back());
    }
  }
  return results;
}

// Halide makes a repeated name unique with a suffix that starts at `$`.
std::map<std::string, std::vector<Func>> roles_of(const std::vector<Func> &anchors,
                                                  const std::vector<Group> &earlier) {
  std::vector<ir::Function> roots;
  std::ranges::transform(anchors, std::back_inserter(roots), &Func::function);
  const auto functions = ir::build_environment(roots);
  std::map<std::string, ir::Function> others;
  for (const Group &stage : earlier) {
    others.merge(ir::build_environment({stage.output.function()}));
  }
  std::map<std::string, std::vector<Func>> roles;
  for (const std::string &name : ir::topological_order(roots, functions)) {
    if (!others.contains(name)) {
      roles[name.substr(0, name.find('$'))].emplace_back(functions.at(name));
    }
  }
  return roles;
}

bool has_user_anchor(const Group &group) {
  return group.anchor && is_user_layer(group.anchor->op);
}

Schedule replacing_default(Group group, const std::string &name) {
  // The default's parameters would change nothing, and could share a name with the user's.
  ScheduleParameters unused;
  group.parameters = &unused;
  return named_schedule(name, schedule_of(group));
}

Func compose_outputs(Composer &composer, const Loops &loops, const std::vector<Var> &axes,
                     const Place &place = {}) {
  const Graph &kernel = composer.kernel();
  std::vector<Expr> element(axes.begin(), axes.end());
  if (place.count > 0) {
    element[place.axis] += place.first;
  }
  std::vector<Expr> elements;
  for (const NamedValue &output : kernel.outputs) {
    const Value source = view_of(kernel, output.value).source;
    const Func value =
        is_epilogue_sum(kernel, output.value)
            ? composer.func_of(kernel[source].operands[0], terms_of(kernel, kernel[source]))
            : composer.func_of(source, loops);
    elements.push_back(to_memory(value(element), kernel[output.value].type));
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
std::vector<Halide::Parameter> lay_out(const Group &group, const Symbols &symbols) {
  const Graph &kernel = *group.kernel;
  const Func &output = group.output;
  // An empty kernel is never launched, and Halide's bounds are loose for a loop that may be empty.
  std::vector<Expr> extents;
  for (const Dim &extent : group.extents) {
    extents.push_back(symbols.expression(max(extent, 1)));
  }
  std::vector<Halide::Parameter> buffers = output.function().output_buffers();
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Value result = kernel.outputs[index].value;
    const Loops loops = is_epilogue_sum(kernel, result) ? loops_of(kernel[result]) : group.loops;
    const std::vector<Expr> strides =
        symbols.reversed(store_strides(kernel, result, loops).value());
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

Group chosen_group(const Graph &kernel, const Machine &machine, ScheduleParameters &parameters) {
  const Fusion fusion = describe_fusion(kernel, machine, parameters);
  const Decision decision = decide(fusion);
  Group group{fusion, decision.family, decision.choice};
  group.loops = decision.choice.loops.value_or(fusion.loops);
  group.extents = {group.loops.extents.rbegin(), group.loops.extents.rend()};
  return group;
}

// Its inputs are the kernel's, or the outputs of the stages before.
Group compose_stage(const Stage &stage, const Group &whole, const TileLoop &loop,
                    std::map<Value, Composer::Reader> &readers, const Symbols &symbols) {
  Group group = chosen_group(stage.kernel, *whole.machine, *whole.parameters);
  const Place place = place_of(whole.choice.bands[whole.stages.size()], group.loops, loop, symbols);
  group.extents[place.axis] = place.count;
  group.size = [symbols](const Dim &dim) { return symbols.expression(dim); };
  Composer composer(stage.kernel);
  const std::vector<Value> inputs = stage.kernel.nodes_of(Op::input);
  for (size_t index = 0; index < inputs.size(); ++index) {
    composer.redirect(inputs[index], readers.at(stage.inputs[index]));
  }
  if (const auto anchor = anchor_of(stage.kernel)) {
    const Func result =
        compose_anchor(composer, stage.kernel[*anchor], group.choice, schedule_of(group),
                       place.axis == 1 ? place.first + place.count : Expr());
    group.roles = roles_of({result}, whole.stages);
    composer.define_anchor(*anchor, result);
  }
  group.output =
      compose_outputs(composer, group.loops, std::vector<Var>(group.extents.size()), place);
  if (stage.result) {
    readers.emplace(*stage.result, tile_reader(group, place, symbols));
  }
  return group;
}

KernelPipeline compose_stages(Group group) {
  const Composer composer(*group.kernel);
  std::map<Value, Composer::Reader> readers;
  for (const Value input : group.kernel->nodes_of(Op::input)) {
    readers.emplace(input, composer.reader_of(input));
  }
  TileLoop loop(group.choice.bands.back().tiles());
  std::vector<Stage> stages = stages_of(*group.kernel);
  for (const Stage &stage : stages) {
    group.stages.push_back(compose_stage(stage, group, loop, readers, composer.symbols()));
  }
  const Group &last = group.stages.back();
  group.output = last.output;
  const std::vector<Halide::Parameter> outputs = lay_out(last, composer.symbols());
  const Place place = place_of(group.choice.bands.back(), last.loops, loop, composer.symbols());
  for (const Halide::Parameter &output : outputs) {
    loop.offsets.emplace(output.name(), place.first * output.stride_constraint(place.axis));
  }
  return {.group = group,
          .schedule = schedule_of(group),
          .symbols = composer.symbols(),
          .inputs = composer.buffers(),
          .outputs = outputs,
          .stages = std::move(stages),
          .tiles = loop};
}

}  // namespace

KernelPipeline compose_kernel(const Graph &kernel, const Machine &machine,
                              ScheduleParameters &parameters) {
  const std::string name = schedule_named_in(kernel);
  bool has_user_schedule = !name.empty();
  ScheduleParameters unused;
  Group group = chosen_group(kernel, machine, has_user_schedule ? unused : parameters);
  group.parameters = &parameters;
  if (has_stages(kernel)) {
    return compose_stages(group);
  }
  const Loops loops = group.loops;
  Schedule schedule = has_user_schedule ? replacing_default(group, name) : schedule_of(group);

  Composer composer(kernel);
  group.size = [symbols = composer.symbols()](const Dim &dim) { return symbols.expression(dim); };
  const std::optional<Value> anchor = anchor_of(kernel);
  if (has_user_anchor(group)) {
    has_user_schedule = compose_user_anchor(composer, group, schedule, has_user_schedule);
  } else if (anchor) {
    composer.clamp_reads(has_user_schedule);
    const std::vector<Func> others = compose_other_products(composer, *anchor);
    std::vector<Func> anchors = compose_other_reductions(composer, *anchor, group.choice, schedule);
    group.output = compose_anchor(composer, kernel[*anchor], group.choice, schedule);
    anchors.push_back(group.output);
    group.roles = roles_of(anchors, {});
    if (anchors.size() > 1) {
      group.loads = composer.take_loads(group.choice.operand_loops.value());
    }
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
  // A scatter builds its result in the output's memory, so it is the output itself.
  if (!group.has(Op::scatter)) {
    group.output = compose_outputs(
        composer, loops,
        has_user_schedule ? familiar_axes(group) : std::vector<Var>(loops.extents.size()));
  }
  if (!anchor) {
    group.loads = composer.take_loads(loops);
  }
  return {group,
          schedule,
          composer.symbols(),
          composer.buffers(),
          lay_out(group, composer.symbols()),
          has_user_schedule};
}

}  // namespace frit
