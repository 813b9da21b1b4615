#include "codegen/user/instance.h"

#include <algorithm>
#include <type_traits>

#include "codegen/cuda/inline.h"
#include "codegen/user/halide_errors.h"
#include "generators/arithmetic.h"
#include "plugins/bridge.h"
#include "plugins/registry.h"
#include "schedules/loops/footprint.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Of each placeholder, by its name, which is unique in the process. Innermost first.
std::map<std::string, std::vector<Expr>> placeholder_extents;

void set_parameter(ir::AbstractGenerator &generator, const std::string &name,
                   const std::string &value) {
  try {
    generator.set_generatorparam_value(name, value);
  } catch (const Halide::Error &) {
    // ONNX spells a flag as a number.
    if (value != "0" && value != "1") {
      throw;
    }
    generator.set_generatorparam_value(name, value == "1" ? "true" : "false");
  }
}

std::vector<std::string> port_names(ir::AbstractGenerator &generator,
                                    ir::ArgInfoDirection direction) {
  std::vector<std::string> names;
  for (const ir::AbstractGenerator::ArgInfo &port : generator.arginfos()) {
    if (port.kind != ir::ArgInfoKind::Function) {
      fail("its '{}' must be an Input<Func> or an Output<Func>; a setting is a GeneratorParam",
           port.name);
    }
    if (port.dir == direction) {
      names.push_back(port.name);
    }
  }
  return names;
}

Func placeholder(const std::string &name, const LayerInput &input, const Symbols &symbols) {
  Func func(name);
  func(std::vector<Var>(input.shape.size())) =
      ir::Call::make(input.type, "frit_placeholder", {}, ir::Call::PureExtern);
  placeholder_extents[func.name()] = symbols.reversed(input.shape);
  return func;
}

// Whether `limit` is a clamp of an index that only does what `connect` will.
template <typename Limit>
bool repeats_edge(const Limit *limit, const Expr &extent) {
  constexpr bool is_lower = std::is_same_v<Limit, ir::Max>;
  return limit != nullptr && ir::can_prove(is_lower ? limit->b <= 0 : limit->b >= extent - 1);
}

// Refuses what a kernel cannot be given. It also drops the clamps that layers put on their reads by
// habit, as they would hide how small a window is.
class CheckReads : public ir::IRMutator {
  using IRMutator::visit;

  static Expr unclamped(const Expr &index, const Expr &extent) {
    if (repeats_edge(index.as<ir::Max>(), extent)) {
      return unclamped(index.as<ir::Max>()->a, extent);
    }
    if (repeats_edge(index.as<ir::Min>(), extent)) {
      return unclamped(index.as<ir::Min>()->a, extent);
    }
    return ir::remove_likelies(index);
  }

  // An index is of no use behind a name.
  Expr visit(const ir::Let *op) override {
    return op->value.type() == Halide::Int(32)
               ? mutate(ir::substitute(op->name, op->value, op->body))
               : IRMutator::visit(op);
  }

  Expr visit(const ir::Call *op) override {
    if (op->call_type == ir::Call::Image) {
      fail("it reads a Buffer or an ImageParam; make that an Input<Func>, or spell it with mux");
    }
    const auto extents = placeholder_extents.find(op->name);
    if (extents == placeholder_extents.end()) {
      return IRMutator::visit(op);
    }
    std::vector<Expr> indices;
    for (const Expr &index : op->args) {
      indices.push_back(unclamped(mutate(index), extents->second[indices.size()]));
    }
    return ir::Call::make(ir::Function(op->func), indices, op->value_index);
  }
};

// Halide's boundary conditions read an input through a Func that only passes it on.
void note_if_alias(const Func &func) {
  const auto *call = func.function().values()[0].as<ir::Call>();
  if (call == nullptr || !placeholder_extents.contains(call->name) || func.outputs() != 1 ||
      func.has_update_definition()) {
    return;
  }
  const auto is_same = [](const Expr &index, const Var &axis) { return ir::equal(index, axis); };
  if (std::ranges::equal(call->args, func.args(), is_same)) {
    placeholder_extents[func.name()] = placeholder_extents.at(call->name);
  }
}

Func checked_output(const Func &func, const std::string &name, const Shape &shape) {
  if (func.outputs() != 1) {
    fail("its '{}' is a Tuple; give it an Output for each part", name);
  }
  if (func.dimensions() != std::ssize(shape)) {
    fail("its shape rule gives '{}' the shape {}, but it is defined with {} axes", name,
         text_of(shape), func.dimensions());
  }
  for (const Func &part : funcs_behind(func)) {
    if (part.is_extern()) {
      fail("its '{}' is an extern stage, which an artifact cannot hold", role_of(part));
    }
    if (part.function().definition().schedule().touched() ||
        !part.function().schedule().compute_level().lock().is_inlined()) {
      fail("it schedules '{}' as it generates; do that in cpu_schedule or cuda_schedule",
           role_of(part));
    }
    CheckReads reads;
    part.function().mutate(&reads);
    note_if_alias(part);
  }
  Func output;
  output(func.args()) = func(func.args());
  return output;
}

void generate(LayerInstance &layer, const CustomParameters &parameters,
              const std::vector<LayerInput> &given, const Symbols &symbols) {
  ir::AbstractGenerator &generator = *layer.parts.generator;
  for (const auto &[name, value] : parameters) {
    set_parameter(generator, name, value);
  }
  const auto input_names = port_names(generator, ir::ArgInfoDirection::Input);
  const auto output_names = port_names(generator, ir::ArgInfoDirection::Output);
  if (input_names.size() != given.size() || given.empty()) {
    fail("it has {} inputs, but is given {}", input_names.size(), given.size());
  }

  api::Shapes input_shapes;
  for (size_t index = 0; index < given.size(); ++index) {
    input_shapes.push_back(api::Bridge::wrap(given[index].shape));
    layer.inputs.push_back(placeholder(input_names[index], given[index], symbols));
    generator.bind_input(input_names[index], std::vector{layer.inputs.back()});
  }
  for (const api::Shape &shape : layer.parts.shapes(input_shapes)) {
    layer.shapes.push_back(api::Bridge::unwrap(shape));
  }
  if (layer.shapes.size() != output_names.size()) {
    fail("it has {} outputs, but its shape rule gives {} shapes", output_names.size(),
         layer.shapes.size());
  }

  generator.build_pipeline();
  for (size_t index = 0; index < output_names.size(); ++index) {
    const std::string &name = output_names[index];
    layer.outputs.push_back(
        checked_output(generator.output_func(name).at(0), name, layer.shapes[index]));
  }
}

}  // namespace

LayerInstance::LayerInstance(const std::string &name, const CustomParameters &parameters,
                             const std::vector<LayerInput> &given, const Symbols &symbols) {
  using Maker = void (*)(const Halide::GeneratorContext &, api::detail::LayerParts &);
  const auto make = reinterpret_cast<Maker>(registered("layer", name));
  try {
    // An algorithm is the same for every target, so it is shown none in particular.
    make(Halide::GeneratorContext(Halide::Target("x86-64-linux")), parts);
    generate(*this, parameters, given, symbols);
  } catch (const Halide::Error &error) {
    fail("{}: {}", name, message_of(error));
  } catch (const std::exception &error) {
    fail("{}: {}", name, error.what());
  }
}

LayerInstance instance_of(const Graph &graph, const Node &node, const Symbols &symbols,
                          std::optional<Halide::Type> float_type) {
  constexpr std::string_view prefix = "set_";
  CustomParameters parameters;
  for (const auto &[key, value] : node.attributes) {
    if (key.starts_with(prefix)) {
      parameters[key.substr(prefix.size())] = node.text(key);
    }
  }
  std::vector<LayerInput> inputs;
  for (const Value operand : node.operands) {
    const std::string key = fmt::format("shape_{}", inputs.size());
    if (node.op == Op::user_map && !node.attributes.contains(key)) {
      break;
    }
    const Halide::Type type = computed_type(graph[operand].type);
    inputs.push_back({type.is_float() ? float_type.value_or(type) : type,
                      node.op == Op::user_map ? node.dims(key) : graph[operand].shape});
  }
  return {node.text("class"), parameters, inputs, symbols};
}

Func output_of(const LayerInstance &instance, const Node &node) {
  const auto index = static_cast<size_t>(node.integer("output"));
  if (index >= instance.outputs.size() ||
      (node.op != Op::user_map && instance.shapes[index] != node.shape)) {
    fail("{} has no output {} of the shape {}", node.text("class"), index, text_of(node.shape));
  }
  return instance.outputs[index];
}

void connect(const Func &input, const Func &source, const std::vector<Expr> &extents) {
  std::vector<Expr> indices;
  for (const Var &axis : input.args()) {
    // Halide splits the ends off a loop that is likely to be inside, and its loads are then dense.
    const Expr index = indices.empty() ? Halide::likely(axis) : axis;
    const Expr &extent = extents[indices.size()];
    indices.push_back(extent.defined() ? Halide::clamp(index, 0, extent - 1) : axis);
  }
  input.function().definition().values()[0] = Halide::cast(input.type(), source(indices));
}

Expr expression_of(const LayerInstance &instance, const Func &output,
                   const std::vector<Expr> &values) {
  Holes holes;
  for (size_t index = 0; index < instance.inputs.size(); ++index) {
    holes[instance.inputs[index].name()] =
        Halide::cast(instance.inputs[index].type(), values[index]);
  }
  return ir::common_subexpression_elimination(inline_funcs(output(output.args()), holes));
}

std::string role_of(const Func &func) {
  // Halide makes a repeated name unique with a suffix that starts at `$`.
  return func.name().substr(0, func.name().find('$'));
}

ElementType element_type_of(Halide::Type type) {
  for (const TypeInfo &candidate : element_types) {
    if (!is_narrow_float(candidate.type) && computed_type(candidate.type) == type) {
      return candidate.type;
    }
  }
  fail("a layer computes in float, double, bool or integers; Frit narrows what it stores");
}

namespace api {

Halide::Expr detail::extent_of(const Halide::Func &input, int axis) {
  const auto found = placeholder_extents.find(input.name());
  if (found == placeholder_extents.end() || axis < 0 || axis >= input.dimensions()) {
    fail("extent('{}', {}) names no axis of an input", role_of(input), axis);
  }
  return found->second[axis];
}

}  // namespace api
}  // namespace frit
