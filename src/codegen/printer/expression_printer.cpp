#include "codegen/printer/expression_printer.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/find_nodes.h"
#include "codegen/pipeline.h"
#include "generators/arithmetic.h"
#include "ir/error.h"
#include "ir/quote.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Type;

bool is_simple(const std::string &text) {
  return std::ranges::all_of(
      text, [](char character) { return is_identifier_character(character) || character == '.'; });
}

// What a value's last step narrows to bf16, or else nothing.
Expr before_narrowing(const Expr &value) {
  if (const auto *let = value.as<ir::Let>()) {
    const Expr body = before_narrowing(let->body);
    return body.defined() ? ir::Let::make(let->name, let->value, body) : body;
  }
  const auto *call = value.as<ir::Call>();
  return call != nullptr && call->name == intrinsic::narrow(ElementType::bf16) ? call->args[0]
                                                                               : Expr();
}

// The pattern of a call that is neither a branch nor arithmetic.
std::string pattern_of(const ir::Call &call) {
  static const std::map<std::string, std::string> patterns = {
      {"bitwise_and", "TYPE({} & {})"},
      {"bitwise_or", "TYPE({} | {})"},
      {"bitwise_xor", "TYPE({} ^ {})"},
      {"bitwise_not", "TYPE(~{})"},
      {"shift_left", "TYPE({} << {})"},
      {"shift_right", "TYPE({} >> {})"},
      {"abs", "TYPE({0} < 0 ? -{0} : {0})"},
      {"popcount", "TYPE(__popc({}))"},
      {"round", "TYPE(rint({}))"},
      {"sqrt_f32", "sqrtf({})"},
      {"sqrt_f64", "sqrt({})"},
      {"floor_f32", "floorf({})"},
      {"floor_f64", "floor({})"},
      {"ceil_f32", "ceilf({})"},
      {"ceil_f64", "ceil({})"},
      {intrinsic::settle, "{}"},  // NVRTC never assumes that a value is finite
      {intrinsic::goes_on, "{}"},
      {intrinsic::check, "frit_check({}, {}, " + fault_word + ")"},
  };
  if (call.is_intrinsic(ir::Call::strict_mul)) {
    // Never fused with a later subtraction: x * scale - max(x * scale) must be 0 for the largest.
    return call.type.bits() == 32 ? "__fmul_rn({}, {})" : "__dmul_rn({}, {})";
  }
  if (const auto found = patterns.find(call.name); found != patterns.end()) {
    return ir::replace_all(found->second, "TYPE", type_name(call.type));
  }
  if (!call.is_extern()) {
    fail("the printer has no form for Halide's {}", call.name);
  }
  return fmt::format("{}({})", call.name, fmt::join(Lanes(call.args.size(), "{}"), ", "));
}

}  // namespace

std::string type_name(Type type) {
  if (type.is_bool()) {
    return "bool";
  }
  if (type.is_float()) {
    return type.bits() == 32 ? "float" : "double";
  }
  if (type.element_of() == Halide::Int(32)) {
    return "int";
  }
  return fmt::format("{}{}", type.is_int() ? 'i' : 'u', type.bits());
}

std::string bare(const std::string &text) {
  int depth = 0;
  const auto closing = std::ranges::find_if(text, [&](char character) {
    depth += character == '(' ? 1 : (character == ')' ? -1 : 0);
    return depth == 0;
  });
  const bool is_wrapped = text.starts_with('(') && closing + 1 == text.end();
  return is_wrapped ? text.substr(1, text.size() - 2) : text;
}

Lanes ExpressionPrinter::print(const Expr &expression) {
  expression.accept(this);
  return std::move(result_);
}

void ExpressionPrinter::with_variable(const std::string &name, Type type, const Lanes &value,
                                      const std::function<void()> &body) {
  const ir::ScopedBinding<Lanes> binding(variables_, name, declare(name, type, value));
  body();
}

const Memory &ExpressionPrinter::memory(const std::string &name) const {
  const auto found = memories_.find(name);
  if (found == memories_.end()) {
    fail("the schedule keeps '{}' outside the kernel's blocks", name);
  }
  return found->second;
}

Lanes ExpressionPrinter::declare(const std::string &wish, Type type, Lanes lanes) {
  std::map<std::string, std::string> declared;
  for (std::string &lane : lanes) {
    if (is_simple(lane)) {
      continue;
    }
    if (!declared.contains(lane)) {
      declared[lane] = writer_.fresh_name(wish);
      writer_.line(fmt::format("const {} {} = {};", type_name(type), declared[lane], bare(lane)));
    }
    lane = declared[lane];
  }
  return lanes;
}

void ExpressionPrinter::fill(const std::string &pattern, const std::vector<Expr> &operands,
                             size_t bare_count) {
  std::vector<Lanes> printed;
  size_t count = 1;
  for (const Expr &operand : operands) {
    count = std::max(count, printed.emplace_back(print(operand)).size());
  }
  result_.clear();
  for (size_t lane = 0; lane < count; ++lane) {
    fmt::dynamic_format_arg_store<fmt::format_context> arguments;
    for (size_t index = 0; index < printed.size(); ++index) {
      const std::string &text = printed[index][lane % printed[index].size()];
      arguments.push_back(index < bare_count ? bare(text) : text);
    }
    result_.push_back(fmt::vformat(pattern, arguments));
  }
}

void ExpressionPrinter::arithmetic(const Expr &left, const std::string &symbol, const Expr &right) {
  if (const auto *addend = right.as<ir::IntImm>();
      symbol == "+" && addend != nullptr && addend->value < 0 && addend->value > INT8_MIN) {
    arithmetic(left, "-", ir::make_const(right.type(), -addend->value));
    return;
  }
  // C++ would promote a narrow integer to int, where it could overflow.
  const bool is_narrow = left.type().bits() < 32;
  const bool is_sum = symbol == "+" || symbol == "-";
  const bool leads = left.as<ir::Mul>() != nullptr || left.as<ir::Variable>() != nullptr ||
                     (is_sum && (left.as<ir::Add>() != nullptr || left.as<ir::Sub>() != nullptr));
  const size_t bare_count = is_sum && right.as<ir::Mul>() != nullptr ? 2 : 1;
  fill(is_narrow ? fmt::format("{}(u32({{}}) {} u32({{}}))", type_name(left.type()), symbol)
                 : fmt::format("({{}} {} {{}})", symbol),
       {left, right}, leads ? bare_count : 0);
}

void ExpressionPrinter::typed_call(const std::string &function, const Expr &left,
                                   const Expr &right) {
  fill(fmt::format("{}<{}>({{}}, {{}})", function, type_name(left.type())), {left, right}, 2);
}

void ExpressionPrinter::visit(const ir::IntImm *op) {
  if (op->type == Halide::Int(32)) {
    result_ = {fmt::format(fmt::runtime(op->value < 0 ? "int({})" : "{}"), op->value)};
  } else {
    result_ = {fmt::format("{}({}ULL)", type_name(op->type), static_cast<uint64_t>(op->value))};
  }
}

void ExpressionPrinter::visit(const ir::UIntImm *op) {
  result_ = {op->type == Halide::UInt(32)
                 ? fmt::format("{:#x}U", op->value)
                 : fmt::format("{}({}ULL)", type_name(op->type), op->value)};
}

void ExpressionPrinter::visit(const ir::FloatImm *op) {
  const auto single = static_cast<float>(op->value);
  if (std::isfinite(op->value)) {
    result_ = {op->type.bits() == 32 ? fmt::format("{:#}F", single)
                                     : fmt::format("{:#}", op->value)};
  } else {
    result_ = {fmt::format("{}(frit_bits<float>({:#x}U))", type_name(op->type),
                           std::bit_cast<uint32_t>(single))};
  }
}

void ExpressionPrinter::visit(const ir::Variable *op) {
  const Lanes *lanes = variables_.find(op->name);
  result_ = lanes == nullptr ? Lanes{identifier_for(op->name)} : *lanes;
}

void ExpressionPrinter::visit(const ir::Let *op) {
  with_variable(op->name, op->value.type(), print(op->value), [&] { result_ = print(op->body); });
}

void ExpressionPrinter::visit(const ir::Cast *op) {
  fill(type_name(op->type) + "({})", {op->value}, 1);
}

void ExpressionPrinter::visit(const ir::Reinterpret *op) {
  if (op->type.lanes() != op->value.type().lanes()) {
    fail("the printer cannot reinterpret across lanes");
  }
  fill(fmt::format("frit_bits<{}, {}>({{}})", type_name(op->type), type_name(op->value.type())),
       {op->value}, 1);
}

void ExpressionPrinter::visit(const ir::Div *op) {
  if (op->type.is_float()) {
    arithmetic(op->a, "/", op->b);
  } else if (const auto bits = ir::is_const_power_of_two_integer(op->b)) {
    fill(fmt::format("({{}} >> {})", *bits), {op->a});
  } else {
    typed_call("frit_divide", op->a, op->b);
  }
}

void ExpressionPrinter::visit(const ir::Mod *op) {
  if (const auto bits = ir::is_const_power_of_two_integer(op->b)) {
    fill(fmt::format("({{}} & {})", (uint64_t{1} << *bits) - 1), {op->a});
  } else {
    typed_call("frit_modulo", op->a, op->b);
  }
}

void ExpressionPrinter::visit(const ir::Select *op) {
  if (print_chosen_load(op)) {
    return;
  }
  // Loads within an arm would become a branch each, and wait for memory in turn.
  std::array arms = {op->true_value, op->false_value};
  Expr &padded = arms[ir::is_const(arms[0]) ? 1 : 0];
  const auto goes_ahead = [&](const ir::Load *load) {
    return load->param.defined() && memory(load->name).loads_ahead;
  };
  Lanes inside;
  if ((ir::is_const(arms[0]) || ir::is_const(arms[1])) &&
      std::ranges::any_of(find_nodes<ir::Load>(padded), goes_ahead)) {
    inside = print(padded);
    padded = ir::Variable::make(op->type, "inside");
  }
  with_variable("inside", op->type, inside,
                [&] { fill("({} ? {} : {})", {op->condition, arms[0], arms[1]}); });
}

void ExpressionPrinter::visit(const ir::Ramp *op) {
  const Lanes bases = declare("base", op->type, print(op->base));
  const Lanes strides = declare("stride", op->type, print(op->stride));
  result_ = bases;
  for (int step = 1; step < op->lanes; ++step) {
    for (size_t lane = 0; lane < bases.size(); ++lane) {
      const std::string stride = strides[lane] == "1" ? "" : " * " + strides[lane];
      result_.push_back(
          fmt::format("{}({} + {}{})", type_name(op->type), bases[lane], step, stride));
    }
  }
}

void ExpressionPrinter::visit(const ir::Broadcast *op) {
  const Lanes value = declare("each", op->type, print(op->value));
  result_.clear();
  for (int copy = 0; copy < op->lanes; ++copy) {
    result_.insert(result_.end(), value.begin(), value.end());
  }
}

void ExpressionPrinter::visit(const ir::Shuffle *op) {
  Lanes all;
  for (const Expr &vector : op->vectors) {
    const Lanes lanes = print(vector);
    all.insert(all.end(), lanes.begin(), lanes.end());
  }
  result_.clear();
  for (const int index : op->indices) {
    result_.push_back(all.at(index));
  }
}

void ExpressionPrinter::visit(const ir::VectorReduce * /*op*/) {
  fail("the printer cannot reduce across a vector's lanes");
}

std::string ExpressionPrinter::pointer(const std::string &name, Type type, bool is_const) const {
  const Memory &found = memory(name);
  if (found.type == type.element_of()) {
    return found.identifier;
  }
  return fmt::format("reinterpret_cast<{}{} *>({})", is_const ? "const " : "", type_name(type),
                     found.identifier);
}

std::string ExpressionPrinter::alignment_test(const Memory &buffer) {
  if (buffer.alignment == Memory::Alignment::vector) {
    return "true";
  }
  tested_.insert(buffer.identifier);
  return "frit_is_aligned(" + buffer.identifier + ")";
}

template <typename Access>
std::optional<std::string> ExpressionPrinter::vector_access(const Access &access, Type type,
                                                            bool is_const) {
  const Memory &found = memory(access.name);
  if (!is_whole_vector(access, type.lanes()) || found.alignment == Memory::Alignment::element) {
    return std::nullopt;
  }
  return fmt::format("{}, {}, {}", pointer(access.name, type, is_const),
                     print_scalar(access.index.template as<ir::Ramp>()->base),
                     alignment_test(found));
}

Lanes ExpressionPrinter::print_vector_load(int count, const std::string &access) {
  const std::string name = writer_.fresh_name("loaded");
  writer_.line(fmt::format("const auto {} = frit_load<{}>({});", name, count, access));
  Lanes lanes;
  for (int lane = 0; lane < count; ++lane) {
    lanes.push_back(fmt::format("{}.lane[{}]", name, lane));
  }
  return lanes;
}

void ExpressionPrinter::visit(const ir::Load *op) {
  if (const auto access = vector_access(*op, op->type, /*is_const=*/true)) {
    result_ = print_vector_load(op->type.lanes(), *access);
    return;
  }
  const std::string element = pointer(op->name, op->type, /*is_const=*/true) + "[{}]";
  if (ir::is_const_one(op->predicate)) {
    fill(element, {op->index}, 1);
  } else {
    fill("({} ? " + element + " : " + type_name(op->type) + "(0))", {op->predicate, op->index});
  }
}

void ExpressionPrinter::print_store(const ir::Store &store) {
  const Type type = store.value.type();
  const auto access = vector_access(store, type, /*is_const=*/false);
  const Expr wide = access ? before_narrowing(store.value) : Expr();
  const Expr &value = wide.defined() ? wide : store.value;
  Lanes values = print(value);
  // Every lane is read before any is written, as the store may be to what it reads.
  values = type.is_vector() ? declare("stored", value.type(), values) : values;
  if (access) {
    writer_.line(fmt::format("frit_store{}<{}>({}, {{{{{}}}}});", wide.defined() ? "_bf16" : "",
                             type.lanes(), *access, fmt::join(values, ", ")));
    return;
  }
  const Lanes indices = print(store.index);
  const Lanes conditions = ir::is_const_one(store.predicate) ? Lanes() : print(store.predicate);
  for (size_t lane = 0; lane < values.size(); ++lane) {
    writer_.line(fmt::format(
        "{}{}[{}] = {};", conditions.empty() ? "" : "if (" + conditions[lane] + ") ",
        pointer(store.name, type, /*is_const=*/false), bare(indices[lane]), bare(values[lane])));
  }
}

// Unlike a select, this may guard a load, so only the side that is taken may be evaluated.
void ExpressionPrinter::print_branches(const ir::Call &op) {
  const Lanes conditions = declare("taken", Halide::Bool(), print(op.args[0]));
  const Expr otherwise = op.args.size() > 2 ? op.args[2] : ir::make_zero(op.type);
  Lanes results;
  for (int lane = 0; lane < op.type.lanes(); ++lane) {
    const std::string name = results.emplace_back(writer_.fresh_name("chosen"));
    writer_.line(fmt::format("{} {};", type_name(op.type), name));
    for (const bool side : {true, false}) {
      const Expr &value = side ? op.args[1] : otherwise;
      writer_.open(side ? fmt::format("if ({})", conditions[lane % conditions.size()]) : "else");
      const Expr element = op.type.is_scalar() ? value : ir::extract_lane(value, lane);
      writer_.line(fmt::format("{} = {};", name, print_scalar(element)));
      writer_.close();
    }
  }
  result_ = results;
}

void ExpressionPrinter::visit(const ir::Call *op) {
  if (op->is_intrinsic(ir::Call::if_then_else)) {
    print_branches(*op);
  } else if (op->is_strict_float_intrinsic() && !op->is_intrinsic(ir::Call::strict_mul)) {
    ir::unstrictify_float(op).accept(this);
  } else if (const Expr lowered = ir::lower_intrinsic(op); lowered.defined()) {
    lowered.accept(this);
  } else {
    fill(pattern_of(*op), op->args,
         op->is_extern() && op->name != intrinsic::settle ? op->args.size() : 0);
  }
}

}  // namespace frit
