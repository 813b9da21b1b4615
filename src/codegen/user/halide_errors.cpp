#include "codegen/user/halide_errors.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <ranges>
#include <regex>

#include "ir/error.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;
using Halide::Expr;

std::string tidied(const std::string &message) {
  static const std::regex preamble(R"(^\s*Error( at \S+)?:\s*|\s+$|\$\d+)");
  static const std::regex line_end(R"(\s*\n\s*)");
  return std::regex_replace(std::regex_replace(message, preamble, ""), line_end, " ");
}

// Halide's messages seldom say which call failed, but the stack does: it is the outermost method of
// a Func or a Stage.
std::string directive_on_stack() {
  static const std::regex method(R"(^Halide::(?:Func|Stage)::(\w+))");
  std::array<void *, 64> frames = {};
  const int count = backtrace(frames.data(), frames.size());
  for (void *frame : frames | std::views::take(count) | std::views::reverse) {
    Dl_info info;
    if (dladdr(frame, &info) == 0 || info.dli_sname == nullptr) {
      continue;
    }
    const std::unique_ptr<char, void (*)(void *)> name(
        abi::__cxa_demangle(info.dli_sname, nullptr, nullptr, nullptr), std::free);
    if (std::cmatch match; name && std::regex_search(name.get(), match, method)) {
      return match[1];
    }
  }
  return "";
}

class DirectiveReporter : public Halide::CompileTimeErrorReporter {
 public:
  // One that matters comes again as an error, or from `refuse_short_bounds`.
  void warning(const char * /*message*/) override {}

  [[noreturn]] void error(const char *message) override {
    const std::string directive = directive_on_stack();
    fail("{}{}", directive.empty() ? "" : directive + ": ", tidied(message));
  }
};

// Tries each check at the first iteration of every loop, with each symbol as large as it may be.
class ShortBounds : public ir::IRVisitor {
  using IRVisitor::visit;

  class LargeSymbols : public ir::IRMutator {
    using IRMutator::visit;

    Expr visit(const ir::Variable *op) override {
      if (!op->param.defined() || op->param.is_buffer() || op->type != Halide::Int(32)) {
        return op;
      }
      const Expr largest = op->param.max_value();
      return largest.defined() ? largest : Halide::max(op->param.min_value(), 1 << 12);
    }
  };

  Expr value_of(const Expr &expression) const {
    return ir::simplify(LargeSymbols().mutate(ir::substitute(values_, expression)));
  }

  void visit(const ir::LetStmt *op) override {
    values_[op->name] = value_of(op->value);
    op->body.accept(this);
  }

  void visit(const ir::For *op) override {
    values_[op->name] = value_of(op->min);
    op->body.accept(this);
  }

  void visit(const ir::IfThenElse *op) override {
    const Expr condition = value_of(ir::remove_likelies(op->condition));
    const ir::Stmt &taken = ir::is_const_zero(condition) ? op->else_case : op->then_case;
    if (taken.defined()) {
      taken.accept(this);
    }
  }

  void visit(const ir::AssertStmt *op) override {
    static const std::map<std::string, std::string> directives = {
        {"halide_error_explicit_bounds_too_small", "bound or bound_extent"},
        {"halide_error_storage_bound_too_small", "bound_storage"},
        {"halide_error_fold_factor_too_small", "fold_storage"}};
    const auto *report = op->message.as<ir::Call>();
    if (report != nullptr && directives.contains(report->name) &&
        ir::is_const_zero(value_of(op->condition))) {
      // Only the first of these reports has the Var before the Func.
      const int func = report->name == "halide_error_explicit_bounds_too_small" ? 1 : 0;
      fail("{}: it gives '{}' less along '{}' than is needed of it", directives.at(report->name),
           tidied(report->args[func].as<ir::StringImm>()->value),
           report->args[1 - func].as<ir::StringImm>()->value);
    }
  }

  std::map<std::string, Expr> values_;
};

}  // namespace

std::string message_of(const Halide::Error &error) {
  return tidied(error.what());
}

void name_directives_in_errors() {
  static DirectiveReporter reporter;
  Halide::set_custom_compile_time_error_reporter(&reporter);
}

void refuse_short_bounds(const ir::Stmt &nest) {
  ShortBounds checker;
  nest.accept(&checker);
}

}  // namespace frit
