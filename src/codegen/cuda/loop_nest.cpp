#include "codegen/cuda/loop_nest.h"

#include <fmt/format.h>

#include <ranges>
#include <sstream>

#include "codegen/cuda/block_printer.h"
#include "codegen/cuda/hide_equalities.h"
#include "codegen/cuda/join_guards.h"
#include "codegen/cuda/pair_loads.h"
#include "codegen/cuda/registers.h"
#include "codegen/cuda/shortcuts.h"
#include "codegen/lower_kernel.h"
#include "codegen/reduce_quotients.h"
#include "ir/error.h"
#include "schedules/cuda/sources.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Finds the loop over blocks, and moves inside it the host's values and conditions that it needs.
class BlockFinder : public ir::IRVisitor {
 public:
  ir::Stmt body;
  Expr blocks;

 private:
  using IRVisitor::visit;

  // A value that the host names, or with no name, a condition that it tests.
  struct Context {
    std::string name;
    Expr value;
  };

  void within(Context context, const ir::Stmt &statement) {
    contexts_.push_back(std::move(context));
    statement.accept(this);
    contexts_.pop_back();
  }

  void visit(const ir::LetStmt *op) override { within({op->name, op->value}, op->body); }

  void visit(const ir::IfThenElse *op) override {
    within({"", op->condition}, op->then_case);
    if (op->else_case.defined()) {
      within({"", !op->condition}, op->else_case);
    }
  }

  void visit(const ir::For *op) override {
    if (op->for_type != ir::ForType::GPUBlock || body.defined()) {
      fail("a CUDA schedule must put all its work in one loop over blocks, and '{}' is outside it",
           op->name);
    }
    const Expr block = ir::Variable::make(Halide::Int(32), "frit_block");
    body = ir::LetStmt::make(op->name, ir::simplify(op->min + block), op->body);
    blocks = op->extent;
    for (const auto &[name, value] : contexts_ | std::views::reverse) {
      if (name.empty()) {
        body = ir::IfThenElse::make(value, body);
      } else if (!value.type().is_handle()) {
        body = ir::stmt_uses_var(body, name) ? ir::LetStmt::make(name, value, body) : body;
        blocks = ir::substitute(name, value, blocks);
      }
    }
    blocks = ir::substitute_in_all_lets(blocks);
  }

  std::vector<Context> contexts_;
};

// An output may lie over an input, but only an element that is never read again. To the compiler,
// that is as good as no overlap.
void open_body(Writer &writer, const Signature &signature) {
  std::vector<std::string> declarations = {"int frit_block"};
  for (const auto &[type, name, is_written, prefetched_bytes] : signature.parameters) {
    declarations.push_back(fmt::format("{}{}{}", type, is_written ? "__restrict__ " : "", name));
  }
  writer.line("template <bool are_aligned>");
  writer.open(fmt::format("FRIT_INLINE void run(\n    {})", fmt::join(declarations, ",\n    ")));
  writer.line(
      "[[maybe_unused]] const auto frit_is_aligned = [](const void *) { return are_aligned; };");
}

// The caller's buffers are looked at once. A branch at each load would make it wait for the last.
std::string call_of_body(const std::set<std::string> &tested, const char *block) {
  std::vector<std::string> tests;
  for (const std::string &buffer : tested) {
    tests.push_back("frit_is_aligned(" + buffer + ")");
  }
  const std::string call =
      tests.empty()
          ? fmt::format("run<true>({}, ARGUMENTS)", block)
          : fmt::format(
                "{0}\n      ? run<true>({1}, ARGUMENTS)\n      : run<false>({1}, ARGUMENTS)",
                fmt::join(tests, " && "), block);
  return fmt::format("frit_await_earlier_kernels();\n  {};", call);
}

}  // namespace

CudaSource print_loop_nest(KernelPipeline &pipeline, const Signature &signature) {
  BlockFinder finder;
  // Nothing is handed back, so Halide's own PTX back end never runs.
  lower_kernel(pipeline, Halide::Target("x86-64-linux-cuda-cuda_capability_80"), signature.symbol,
               [&](const ir::Stmt &nest) {
                 reduce_quotients(nest).accept(&finder);
                 return ir::Evaluate::make(0);
               });
  if (!finder.body.defined()) {  // the kernel turned out to change nothing
    finder.body = ir::Evaluate::make(0);
    finder.blocks = 1;
  }

  Writer writer;
  ExpressionPrinter expressions(writer);
  BlockPrinter statements(writer, expressions);
  signature.add_buffers_to(expressions);
  open_body(writer, signature);
  const ir::Stmt body =
      hide_equalities(join_guards(pair_loads(take_shortcuts(finder.body), pipeline)));
  statements.print(pipeline.schedule.has_block_registers ? keep_own_registers(body) : body);
  writer.close();

  const Variant variant = {signature.symbol,
                           {.blocks = pipeline.symbols.dim(finder.blocks),
                            .threads = statements.threads(),
                            .shared_bytes = statements.shared_bytes(),
                            .registers = pipeline.schedule.registers},
                           pipeline.group.is_multi_tensor};
  const std::string kernel =
      variant.takes_list
          ? signature.list_kernel(variant, call_of_body(expressions.tested(), "frit_block"))
          : signature.kernel(variant, call_of_body(expressions.tested(), "blockIdx.x"));
  std::ostringstream loops;
  loops << finder.body;
  return {.loops = loops.str(),
          .text = fmt::format("{}\n{}{}", prelude_source, writer.text(), kernel),
          .variants = {variant}};
}

}  // namespace frit
