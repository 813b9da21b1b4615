#include "codegen/cuda/problem_printer.h"

#include <fmt/format.h>

#include "codegen/cuda/block_printer.h"
#include "codegen/cuda/extras.h"
#include "codegen/cuda/hide_equalities.h"
#include "codegen/cuda/shortcuts.h"
#include "codegen/find_nodes.h"
#include "codegen/lower_kernel.h"
#include "codegen/reduce_quotients.h"
#include "generators/arithmetic.h"
#include "kernel/strip_sums.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

Expr argument(const std::string &name) {
  return ir::Variable::make(Halide::Int(32), name);
}

ir::Stmt store(const std::string &buffer, const Expr &value, const Expr &index) {
  return ir::Store::make(buffer, value, index, {}, ir::const_true(), {});
}

Expr float_at(const std::string &buffer, const Expr &index) {
  return ir::Load::make(Halide::Float(32), buffer, index, {}, {}, ir::const_true(), {});
}

// A statement of one lane, as one of all the piece's lanes.
ir::Stmt vectorized(const ir::Stmt &statement, int lanes) {
  const ir::Stmt loop =
      ir::For::make("lane", 0, lanes, lanes > 1 ? ir::ForType::Vectorized : ir::ForType::Serial,
                    Halide::Partition::Never, Halide::DeviceAPI::None, statement);
  return cancel_conversions(ir::simplify(ir::vectorize_loops(loop, {})));
}

}  // namespace

ProblemPrinter::ProblemPrinter(const KernelPipeline &pipeline, const Signature &signature,
                               const TensorCoreTemplate &tiles, const std::string &name)
    : pipeline_(pipeline), operands_(tiles.instruction.operands) {
  Signature checked = signature;
  std::vector<Halide::Parameter> arguments = pipeline.inputs;
  arguments.insert(arguments.end(), pipeline.outputs.begin(), pipeline.outputs.end());
  for (const size_t argument : tiles.grid.aligned) {
    checked.buffers.at(arguments.at(argument).name()).alignment = Memory::Alignment::vector;
  }
  checked.add_buffers_to(expressions_);
  expressions_.add_memory("destination",
                          {"destination", memory_type(operands_), Memory::Alignment::vector});
  expressions_.add_memory("sums", {"sums", Halide::Float(32), Memory::Alignment::vector});
  expressions_.add_memory("floats", {"floats", Halide::Float(32)});

  writer_.open("struct " + name);
  writer_.line(fmt::format("using Type = {};", tiles.instruction.arithmetic));
  for (const Signature::Parameter &parameter : signature.parameters) {
    writer_.line(parameter.type + parameter.name + ";");
  }
  for (const TensorMap &map : tiles.grid.maps) {
    writer_.line(fmt::format("const TensorMap &{};", map.name));
  }
}

void ProblemPrinter::constant(const std::string &name, int64_t value) {
  writer_.line(fmt::format("static constexpr int {} = {};", name, value));
}

void ProblemPrinter::constant(const std::string &name, float value) {
  writer_.line(fmt::format("static constexpr float {} = {:#.9g}F;", name, value));
}

Expr ProblemPrinter::at_batch(const Dim &value) const {
  const std::vector<Expr> axes = batched({0, 0});
  return reduce_quotients(
      ir::simplify(pipeline_.symbols.expression(value, {axes.rbegin(), axes.rend()})));
}

void ProblemPrinter::origin(const std::string &name, const Dim &value) {
  function(name + "(int batch)", at_batch(value));
}

void ProblemPrinter::pointer(const std::string &name, size_t input, const Dim &value) {
  writer_.line("");
  writer_.open(fmt::format("FRIT_INLINE const auto *{}(int batch) const", name));
  writer_.line(fmt::format("return {} + {};", pipeline_.inputs.at(input).name(),
                           expressions_.print_scalar(at_batch(value))));
  writer_.close();
}

void ProblemPrinter::address(const std::string &name, const Expr &value, size_t input) {
  const Expr plain = ir::substitute_in_all_lets(inline_funcs(value));
  for (const ir::Load *load : find_nodes<ir::Load>(plain)) {
    if (load->name == pipeline_.inputs.at(input).name()) {
      function(name + "(int row, int batch)", load->index);
      return;
    }
  }
}

void ProblemPrinter::extent(const std::string &name, const Dim &value) {
  writer_.line(fmt::format("FRIT_INLINE int {}() const {{ return {}; }}", name,
                           expressions_.print_scalar(pipeline_.symbols.expression(value))));
}

Expr ProblemPrinter::lane() {
  return argument("lane");
}

Expr ProblemPrinter::element(int lanes) {
  return lanes == 1 ? argument("piece") : argument("piece") * lanes + lane();
}

Expr ProblemPrinter::row() {
  return argument("row");
}

std::vector<Expr> ProblemPrinter::batched(std::vector<Expr> inner) const {
  const Shape &extents = pipeline_.group.extents;
  Expr rest = argument("batch");
  for (size_t axis = 2; axis < extents.size(); ++axis) {
    const Expr extent = pipeline_.symbols.expression(extents[axis]);
    inner.push_back(axis + 1 == extents.size() ? rest : rest % extent);
    rest = rest / extent;
  }
  return inner;
}

void ProblemPrinter::open_method(const std::string &head) {
  writer_.line("");
  writer_.open(fmt::format("FRIT_INLINE {}int piece, int row, int batch) const", head));
  loops_ << head.substr(0, head.find('(')) << ":\n";
}

void ProblemPrinter::print_piece(const ir::Stmt &piece) {
  loops_ << piece;
  BlockPrinter(writer_, expressions_)
      .print(ir::common_subexpression_elimination(
          hide_equalities(take_shortcuts(reduce_quotients(piece)))));
}

void ProblemPrinter::copy(const std::string &name, const Expr &operand, int lanes) {
  open_method(fmt::format("void {}(Type::Element *destination, ", name));
  const Expr value = ir::common_subexpression_elimination(inline_funcs(operand));
  if (!print_async_copy(value, lanes)) {
    print_piece(vectorized(store("destination", to_memory(value, operands_), lane()), lanes));
  }
  writer_.close();
}

// A piece that is 16 bytes of memory as they stand, or else padding, need not pass through
// registers.
bool ProblemPrinter::print_async_copy(const Expr &value, int lanes) {
  constexpr size_t longest_plain = 4096;
  std::ostringstream text;
  text << value;
  if (lanes * bytes_of(operands_) != 16 || text.str().size() > longest_plain) {
    return false;
  }
  const ir::Stmt piece = vectorized(store("destination", value, lane()), lanes);
  const ir::Stmt plain = ir::simplify(ir::substitute_in_all_lets(piece));
  Expr source = ir::substitute_in_all_lets(find_nodes<ir::Store>(plain).at(0)->value);
  Expr is_inside = ir::const_true();
  if (const auto *cast = source.as<ir::Cast>(); cast && is_integer(operands_)) {
    source = Expr(cast->value);
  }
  if (const auto *select = source.as<ir::Select>();
      select && ir::is_const_zero(select->false_value)) {
    const auto *uniform = select->condition.as<ir::Broadcast>();
    is_inside = uniform == nullptr ? select->condition : uniform->value;
    source = Expr(select->true_value);
  }
  if (const auto *call = source.as<ir::Call>(); call && call->name == intrinsic::widen(operands_)) {
    source = Expr(call->args[0]);
  }
  const auto *load = source.as<ir::Load>();
  if (load == nullptr || !is_inside.type().is_scalar() ||
      load->type.with_code(memory_type(operands_).code()) !=
          memory_type(operands_).with_lanes(lanes) ||
      load->type.is_float() != memory_type(operands_).is_float() ||
      !is_whole_vector(*load, lanes) ||
      expressions_.memory(load->name).alignment != Memory::Alignment::vector) {
    return false;
  }
  loops_ << piece;
  const std::string index =
      expressions_.print_scalar(reduce_quotients(load->index.as<ir::Ramp>()->base));
  writer_.line(fmt::format("frit_copy_async(destination, {} + {}, {});", load->name, index,
                           expressions_.print_scalar(reduce_quotients(is_inside))));
  return true;
}

void ProblemPrinter::floats(const std::string &name, const Expr &value, int lanes) {
  open_method(fmt::format("void {}(float *floats, ", name));
  const Expr inlined = ir::common_subexpression_elimination(inline_funcs(value));
  print_piece(vectorized(store("floats", inlined, lane()), lanes));
  writer_.close();
}

void ProblemPrinter::function(const std::string &head, const Expr &value) {
  writer_.line("");
  writer_.open(fmt::format("FRIT_INLINE {} {} const", type_name(value.type()), head));
  const Expr simple = ir::simplify(ir::common_subexpression_elimination(value));
  loops_ << head << ":\n" << simple << '\n';
  writer_.line(fmt::format("return {};", expressions_.print_scalar(reduce_quotients(simple))));
  writer_.close();
}

void ProblemPrinter::print_fetch(const std::vector<Expr> &loads, int lanes, bool by_row) {
  const std::string type = by_row ? "RowExtras" : "ColumnExtras";
  std::vector<ir::Stmt> stores;
  writer_.line("");
  writer_.open("struct " + type);
  for (size_t index = 0; index < loads.size(); ++index) {
    const Expr load = ir::common_subexpression_elimination(loads[index]);
    if (ir::expr_uses_var(load, "row") == by_row) {
      const std::string name = Extras::name_of(index);
      writer_.line(fmt::format("FritVector<{}, {}> {};", type_name(load.type()), lanes, name));
      expressions_.add_memory(
          name, {fmt::format("{}.{}.lane", by_row ? "of_row" : "of_column", name), load.type(),
                 Memory::Alignment::vector});
      stores.push_back(vectorized(store(name, load, lane()), lanes));
    }
  }
  writer_.close(";");
  open_method(by_row ? "void fetch(RowExtras &of_row, " : "void fetch(ColumnExtras &of_column, ");
  for (const ir::Stmt &statement : stores) {
    print_piece(statement);
  }
  writer_.close();
}

void ProblemPrinter::epilogue(const Func &accumulator, int lanes) {
  const auto sum_at = [&](const Expr &index) {
    return Halide::reinterpret(accumulator.type(), float_at("sums", index));
  };
  Holes holes = {{accumulator.name(), sum_at(lane())}};
  for (const Func &twin : pipeline_.group.funcs("other_product")) {
    holes[twin.name()] = sum_at(lanes + lane());
  }
  const std::vector<Expr> place = batched({element(lanes), row()});
  Extras extras(lane());
  const Graph &kernel = *pipeline_.group.kernel;
  std::vector<ir::Stmt> stores;
  std::vector<ir::Stmt> terms;
  std::vector<ir::Stmt> totals;
  for (int index = 0; index < std::ssize(pipeline_.outputs); ++index) {
    const Halide::Parameter &buffer = pipeline_.outputs[index];
    Expr address = 0;
    for (size_t axis = 0; axis < place.size(); ++axis) {
      address += place[axis] * buffer.stride_constraint(static_cast<int>(axis));
    }
    const Expr call = ir::Call::make(pipeline_.group.output.function(), place, index);
    const Expr value =
        ir::common_subexpression_elimination(extras.take_from(inline_funcs(call, holes)));
    if (is_epilogue_sum(kernel, kernel.outputs[index].value)) {
      const Expr slot = static_cast<int>(terms.size()) * lanes + lane();
      terms.push_back(store("floats", value, slot));
      totals.push_back(store(buffer.name(), float_at("floats", slot), address));
    } else {
      stores.push_back(store(buffer.name(), value, address));
    }
  }
  print_fetch(extras.loads(), lanes, /*by_row=*/false);
  print_fetch(extras.loads(), lanes, /*by_row=*/true);
  const auto method = [&](const std::string &head, const std::vector<ir::Stmt> &statements) {
    open_method(head);
    if (!statements.empty()) {
      print_piece(vectorized(ir::Block::make(statements), lanes));
    }
    writer_.close();
  };
  const std::string given =
      "const float *sums, const ColumnExtras &of_column, const RowExtras &of_row, ";
  method("void finish(" + given, stores);
  constant("strip_sums", std::ssize(terms));
  if (!terms.empty()) {
    method("void fetch_terms(float *floats, " + given, terms);
    method("void store_strip(const float *floats, ", totals);
  }
}

std::string ProblemPrinter::close() {
  writer_.close(";");
  return writer_.text();
}

}  // namespace frit
