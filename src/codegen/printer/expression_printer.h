#pragma once

#include <Halide.h>

#include <bit>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/printer/writer.h"
#include "generators/axes.h"

namespace frit {

// One scalar C++ expression a lane.
using Lanes = std::vector<std::string>;

// Memory that printed code reads or writes.
struct Memory {
  enum class Alignment : uint8_t { element, vector, unknown };

  std::string identifier;
  Halide::Type type;
  // Whether it starts on a 16-byte boundary; if that is unknown, the code looks.
  Alignment alignment = Alignment::element;
  // Whether a load that a select discards is sure to be in bounds, as one of an empty view is not.
  bool loads_ahead = false;
};

std::string type_name(Halide::Type type);
// A printed expression without the parentheses around it, for where nothing binds tighter.
std::string bare(const std::string &text);

// Whether a load or a store is of all of `lanes` neighbouring elements, from a multiple of `lanes`.
template <typename Access>
bool is_whole_vector(const Access &access, int lanes) {
  using Halide::Internal::is_const_one;
  const auto *ramp = access.index.template as<Halide::Internal::Ramp>();
  return ramp != nullptr && ramp->lanes == lanes && is_const_one(ramp->stride) &&
         is_const_one(access.predicate) && std::has_single_bit<unsigned>(lanes) &&
         access.alignment.modulus % lanes == 0 && access.alignment.remainder % lanes == 0;
}

// Prints Halide's expressions as C++, writing first the declarations that they need.
class ExpressionPrinter : private Halide::Internal::IRVisitor {
 public:
  explicit ExpressionPrinter(Writer &writer) : writer_(writer) {}

  Lanes print(const Expr &expression);
  std::string print_scalar(const Expr &expression) { return print(expression).at(0); }
  void print_store(const Halide::Internal::Store &store);

  // Gives a name its value for the duration of `body`. A name that was given none prints as itself.
  void with_variable(const std::string &name, Halide::Type type, const Lanes &value,
                     const std::function<void()> &body);
  void add_memory(const std::string &name, Memory memory) { memories_[name] = std::move(memory); }
  const Memory &memory(const std::string &name) const;
  // The identifiers of the buffers whose alignment the code so far looks at.
  const std::set<std::string> &tested() const { return tested_; }

 private:
  using IRVisitor::visit;
  void visit(const Halide::Internal::IntImm *op) override;
  void visit(const Halide::Internal::UIntImm *op) override;
  void visit(const Halide::Internal::FloatImm *op) override;
  void visit(const Halide::Internal::Variable *op) override;
  void visit(const Halide::Internal::Let *op) override;
  void visit(const Halide::Internal::Cast *op) override;
  void visit(const Halide::Internal::Reinterpret *op) override;
  void visit(const Halide::Internal::Add *op) override { arithmetic(op->a, "+", op->b); }
  void visit(const Halide::Internal::Sub *op) override { arithmetic(op->a, "-", op->b); }
  void visit(const Halide::Internal::Mul *op) override { arithmetic(op->a, "*", op->b); }
  void visit(const Halide::Internal::Div *op) override;
  void visit(const Halide::Internal::Mod *op) override;
  void visit(const Halide::Internal::Min *op) override { typed_call("frit_min", op->a, op->b); }
  void visit(const Halide::Internal::Max *op) override { typed_call("frit_max", op->a, op->b); }
  void visit(const Halide::Internal::EQ *op) override { fill("({} == {})", {op->a, op->b}); }
  void visit(const Halide::Internal::NE *op) override { fill("({} != {})", {op->a, op->b}); }
  void visit(const Halide::Internal::LT *op) override { fill("({} < {})", {op->a, op->b}); }
  void visit(const Halide::Internal::LE *op) override { fill("({} <= {})", {op->a, op->b}); }
  void visit(const Halide::Internal::GT *op) override { fill("({} > {})", {op->a, op->b}); }
  void visit(const Halide::Internal::GE *op) override { fill("({} >= {})", {op->a, op->b}); }
  void visit(const Halide::Internal::And *op) override { fill("({} && {})", {op->a, op->b}); }
  void visit(const Halide::Internal::Or *op) override { fill("({} || {})", {op->a, op->b}); }
  void visit(const Halide::Internal::Not *op) override { fill("!{}", {op->a}); }
  void visit(const Halide::Internal::Select *op) override;
  void visit(const Halide::Internal::Ramp *op) override;
  void visit(const Halide::Internal::Broadcast *op) override;
  void visit(const Halide::Internal::Shuffle *op) override;
  void visit(const Halide::Internal::VectorReduce *op) override;
  void visit(const Halide::Internal::Load *op) override;
  void visit(const Halide::Internal::Call *op) override;

  // Each lane is `pattern`, with the operands' lanes in its braces.
  // The first `bare_count` operands need no parentheses there.
  void fill(const std::string &pattern, const std::vector<Expr> &operands, size_t bare_count = 0);
  void arithmetic(const Expr &left, const std::string &symbol, const Expr &right);
  void typed_call(const std::string &function, const Expr &left, const Expr &right);
  std::string alignment_test(const Memory &buffer);
  struct ChosenAddress {
    std::string pointer;
    std::string is_loaded;  // or else it is 0
    std::string is_aligned;
  };
  ChosenAddress chosen_address(const Expr &tree);
  bool print_chosen_load(const Expr &tree);
  Lanes print_vector_load(int count, const std::string &access);
  void print_branches(const Halide::Internal::Call &op);
  // Declares each lane that is more than a name or a number, so that it can be repeated.
  Lanes declare(const std::string &wish, Halide::Type type, Lanes lanes);
  std::string pointer(const std::string &name, Halide::Type type, bool is_const) const;
  // "buffer, index, is_aligned", for an access that can be one vector.
  template <typename Access>
  std::optional<std::string> vector_access(const Access &access, Halide::Type type, bool is_const);

  Writer &writer_;
  Halide::Internal::Scope<Lanes> variables_;
  std::map<std::string, Memory> memories_;
  std::set<std::string> tested_;
  Lanes result_;
};

}  // namespace frit
