// A concat is a tree of selects with a load at each leaf. Where all of a vector's lanes choose
// alike, they choose an address, and load once.

#include <fmt/format.h>

#include "codegen/printer/expression_printer.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// A load by itself, or one that is then widened.
const ir::Load *load_in(const Expr &leaf) {
  const auto *call = leaf.as<ir::Call>();
  return (call != nullptr && call->args.size() == 1 ? call->args[0] : leaf).as<ir::Load>();
}

Expr with_value(const Expr &leaf, const Expr &value) {
  const auto *call = leaf.as<ir::Call>();
  return call == nullptr ? value : ir::Call::make(call->type, call->name, {value}, call->call_type);
}

const ir::Select *as_uniform_select(const Expr &expression) {
  const auto *select = expression.as<ir::Select>();
  return select != nullptr && select->condition.as<ir::Broadcast>() != nullptr ? select : nullptr;
}

void add_leaves(const Expr &tree, std::vector<Expr> &leaves) {
  if (const ir::Select *select = as_uniform_select(tree)) {
    add_leaves(select->true_value, leaves);
    add_leaves(select->false_value, leaves);
  } else if (!ir::is_const_zero(tree)) {
    leaves.push_back(tree);
  }
}

}  // namespace

ExpressionPrinter::ChosenAddress ExpressionPrinter::chosen_address(const Expr &tree) {
  if (const ir::Load *load = load_in(tree)) {
    return {fmt::format("{} + {}", pointer(load->name, load->type, /*is_const=*/true),
                        print_scalar(load->index.as<ir::Ramp>()->base)),
            "true", alignment_test(memory(load->name))};
  }
  const ir::Select *select = as_uniform_select(tree);
  if (select == nullptr) {
    return {"", "false", "true"};
  }
  const std::string condition = print(select->condition)[0];
  const ChosenAddress first = chosen_address(select->true_value);
  const ChosenAddress second = chosen_address(select->false_value);
  const auto either = [&](const std::string &one, const std::string &other) {
    return one == other || other.empty() ? one
           : one.empty()                 ? other
                                         : fmt::format("({} ? {} : {})", condition, one, other);
  };
  return {either(first.pointer, second.pointer), either(first.is_loaded, second.is_loaded),
          first.is_aligned + " && " + second.is_aligned};
}

bool ExpressionPrinter::print_chosen_load(const Expr &tree) {
  std::vector<Expr> leaves;
  add_leaves(tree, leaves);
  if (leaves.size() < 2 || load_in(leaves[0]) == nullptr) {
    return false;
  }
  const Halide::Type type = load_in(leaves[0])->type;
  const Expr value = ir::Variable::make(type, "chosen_load");
  for (const Expr &leaf : leaves) {
    const ir::Load *load = load_in(leaf);
    if (load == nullptr || load->type != type || !is_whole_vector(*load, type.lanes()) ||
        !load->param.defined() || memory(load->name).alignment == Memory::Alignment::element ||
        !ir::equal(with_value(leaf, value), with_value(leaves[0], value))) {
      return false;
    }
  }
  const auto [address, is_loaded, is_aligned] = chosen_address(tree);
  const Lanes lanes = print_vector_load(type.lanes(), address + ", 0, " + is_aligned);
  const std::string condition = declare("is_loaded", Halide::Bool(), {is_loaded})[0];
  with_variable("chosen_load", type, lanes, [&] { result_ = print(with_value(leaves[0], value)); });
  for (std::string &lane : result_) {
    lane = fmt::format("({} ? {} : {}(0))", condition, lane, type_name(tree.type()));
  }
  return true;
}

}  // namespace frit
