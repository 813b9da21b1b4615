#include "codegen/cuda/loop_nest.h"

#include <ranges>
#include <sstream>

#include "codegen/cuda/block_printer.h"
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

}  // namespace

CudaSource print_loop_nest(KernelPipeline &pipeline, const Signature &signature) {
  BlockFinder finder;
  // Nothing is handed back, so Halide's own PTX back end never runs.
  lower_kernel(pipeline, Halide::Target("x86-64-linux-cuda-cuda_capability_80"), signature.symbol,
               [&](const ir::Stmt &nest) {
                 nest.accept(&finder);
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
  writer.open("");
  writer.line("const int frit_block = blockIdx.x;");
  statements.print(finder.body);
  writer.close();

  const auto &threads = statements.threads();
  std::ostringstream loops;
  loops << finder.body;
  return {
      .loops = loops.str(),
      .text = fmt::format("{}\n{} {}", prelude_source,
                          signature.header(threads[0] * threads[1] * threads[2]), writer.text()),
      .blocks = pipeline.symbols.dim(finder.blocks),
      .threads = threads,
      .shared_bytes = statements.shared_bytes()};
}

}  // namespace frit
