#include "codegen/user/compose.h"

#include <set>

#include "codegen/user/maths.h"
#include "codegen/user/row_folds.h"
#include "codegen/user/schedule.h"
#include "generators/arithmetic.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

std::set<std::string> names_behind(const Func &output) {
  std::set<std::string> names;
  for (const Func &func : funcs_behind(output)) {
    names.insert(func.name());
  }
  return names;
}

void require_type(const Func &output, const Node &node) {
  if (output.type() != computed_type(node.type)) {
    fail("{} does not give {}", node.text("class"), name_of(node.type));
  }
}

// The extents of an input, but for those of the axes that the whole output only reads inside.
std::vector<Expr> extents_to_clamp(const Func &input, const std::vector<Expr> &extents,
                                   const Footprints &whole, int rank) {
  std::map<std::string, Expr> origin;
  for (int axis = 0; axis < rank; ++axis) {
    origin[Footprints::corner(axis).as<ir::Variable>()->name] = 0;
  }
  std::vector<Expr> clamped = extents;
  for (size_t axis = 0; axis < extents.size() && whole.is_read(input); ++axis) {
    const ir::Interval &read = whole.box(input)[axis];
    if (read.is_bounded() &&
        ir::can_prove(ir::substitute(origin, read.min >= 0 && read.max < extents[axis]))) {
      clamped[axis] = Expr();
    }
  }
  return clamped;
}

// The roles that the schedules of rows look for. The layer's own names would only mislead them.
void prepare_rows(const LayerInstance &layer, Group &group, const Schedule &schedule) {
  const std::set<std::string> own = names_behind(group.output);
  const auto order = [&](const std::string &key, int otherwise) {
    return schedule.order.contains(key) ? std::stoi(schedule.order.at(key)) : otherwise;
  };
  use_frit_folds(group.output, {.lanes = order("lanes", 1), .run = order("run", 0)});
  for (const Func &func : funcs_behind(group.output)) {
    if (!own.contains(func.name())) {
      group.roles[role_of(func)].push_back(func);
    }
  }
  if (group.anchor.value().op == Op::user_row) {
    group.roles["row"] = {layer.inputs[0]};
  }
}

void prepare_stencil(const LayerInstance &layer, Group &group) {
  group.roles["operand"] = layer.inputs;
  for (const Func &func : funcs_behind(group.output)) {
    if (func.has_update_definition()) {
      group.roles["update"].push_back(func);
    }
  }
}

// Frit's arithmetic goes in last, as rfactor must see a plain sum to split it. That also reaches
// the Funcs that the schedule made.
void add_frit_maths(Schedule &schedule, std::set<std::string> users) {
  schedule.apply = [apply = schedule.apply, users = std::move(users)](Group &group) {
    const std::set<std::string> before = names_behind(group.output);
    apply(group);
    for (const Func &func : funcs_behind(group.output)) {
      if (users.contains(func.name()) || !before.contains(func.name())) {
        use_frit_maths(func);
      }
    }
  };
}

}  // namespace

Func apply_user_map(const LayerInstance &layer, const Node &node,
                    const std::vector<Func> &operands) {
  const std::vector<Var> loops(operands[0].dimensions());
  std::vector<Expr> values;
  for (const Func &operand : operands) {
    values.push_back(operand(loops));
  }
  const Func output = output_of(layer, node);
  Expr value = expression_of(layer, output, values);
  size_t next = layer.inputs.size();
  for (int axis = output.dimensions(); axis-- > 0;) {
    const std::string coordinate = output.args()[axis].name();
    if (ir::expr_uses_var(value, coordinate)) {
      value = ir::substitute(coordinate, values.at(next++), value);
    }
  }
  Func result;
  result(loops) = value;
  return result;
}

Func compose_user_map(const Composer &composer, const Node &node,
                      const std::vector<Func> &operands) {
  const Func result =
      apply_user_map(instance_of(composer.kernel(), node, composer.symbols()), node, operands);
  require_type(result, node);
  use_frit_maths(result);
  return result;
}

bool compose_user_anchor(Composer &composer, Group &group, Schedule &schedule,
                         bool has_named_schedule) {
  const Node &anchor = group.anchor.value();
  const Symbols &symbols = composer.symbols();
  const LayerInstance layer = instance_of(composer.kernel(), anchor, symbols);
  group.output = output_of(layer, anchor);
  require_type(group.output, anchor);

  const auto &own =
      group.target.backend == Backend::cpu ? layer.parts.cpu_schedule : layer.parts.cuda_schedule;
  if (own && !has_named_schedule) {
    schedule = user_schedule(own, schedule);
  }
  // The rows' schedules never compute past an end, so there a clamp is kept only where it is
  // needed.
  const bool takes_rows = !own && !has_named_schedule && anchor.op != Op::user_stencil;
  const Footprints whole(group.output, symbols.reversed(anchor.shape));
  if (takes_rows) {
    prepare_rows(layer, group, schedule);
  } else if (own || has_named_schedule) {
    for (const Func &func : funcs_behind(group.output)) {
      group.roles[role_of(func)].push_back(func);
    }
  } else {
    prepare_stencil(layer, group);
  }
  add_frit_maths(schedule, names_behind(group.output));

  for (size_t index = 0; index < layer.inputs.size(); ++index) {
    const Func &input = layer.inputs[index];
    const Shape &shape = group.operands[index].shape;
    const std::vector<Expr> extents = symbols.reversed(shape);
    connect(input, composer.func_of(anchor.operands[index], {shape, axes_of(shape)}),
            takes_rows ? extents_to_clamp(input, extents, whole, anchor.rank()) : extents);
  }
  return own || has_named_schedule;
}

}  // namespace frit
