#include "codegen/cpp/openmp_printer.h"

#include <fmt/core.h>

#include <set>

namespace frit {
namespace {

namespace ir = Halide::Internal;

// Halide's own limit.
constexpr int64_t max_stack_bytes = 16 << 10;

bool fits_on_stack(const ir::Allocate &allocation) {
  int64_t count = 1;
  for (const Expr &extent : allocation.extents) {
    const Expr bound = ir::find_constant_bound(extent, ir::Direction::Upper);
    if (!bound.defined() || count > INT32_MAX) {
      return false;
    }
    count *= constant_bound(bound, allocation.name);
  }
  const bool is_demanded = allocation.memory_type == Halide::MemoryType::Stack ||
                           allocation.memory_type == Halide::MemoryType::Register;
  return is_demanded || count <= max_stack_bytes / allocation.type.bytes();
}

// Finds whether a loop's iterations share a temporary: a thread's scratch memory, or a Func that
// is stored outside the loop, which Halide may slide over it.
class SharingFinder : public ir::IRVisitor {
 public:
  bool shares = false;

 private:
  using IRVisitor::visit;

  void visit(const ir::Allocate *op) override {
    shares = shares || !fits_on_stack(*op);
    own_.insert({op->name, op->name.substr(0, op->name.rfind('.'))});  // a tuple's are "name.0"
    IRVisitor::visit(op);
  }

  void visit(const ir::ProducerConsumer *op) override {
    shares = shares || !own_.contains(op->name);
    IRVisitor::visit(op);
  }

  std::set<std::string> own_;
};

bool has_independent_lanes(const ir::For &loop) {
  SharingFinder finder;
  loop.body.accept(&finder);
  return !finder.shares;
}

}  // namespace

// OpenMP allows no parallel loop in a vector loop, and one in another would gain nothing.
void OpenMpPrinter::visit(const ir::For *op) {
  const auto asked = kinds_.find(scheduled_name(op->name));
  const ir::ForType kind = asked == kinds_.end() ? op->for_type : asked->second;
  if (kind == ir::ForType::Parallel && !is_in_parallel_loop_ && !is_in_vector_loop_) {
    const ir::ScopedValue<bool> inside(is_in_parallel_loop_, true);
    print_loop(*op, fmt::format("omp parallel for num_threads(frit_thread_count(team, {})) "
                                "reduction(| : status)",
                                bare(expressions().print_scalar(op->extent))));
  } else if (kind == ir::ForType::Vectorized && !is_in_vector_loop_ && has_independent_lanes(*op)) {
    const ir::ScopedValue<bool> inside(is_in_vector_loop_, true);
    print_loop(*op, "omp simd");
  } else if (const auto count = ir::as_const_int(op->extent);
             count && kind == ir::ForType::Unrolled) {
    print_loop(*op, fmt::format("GCC unroll {}", *count));
  } else {
    print_loop(*op);
  }
}

void OpenMpPrinter::visit(const ir::Allocate *op) {
  if (fits_on_stack(*op)) {
    StatementPrinter::visit(op);
    return;
  }
  Expr count = Expr(int64_t{1});
  for (const Expr &extent : op->extents) {
    count *= Halide::cast<int64_t>(Halide::max(extent, 0));
  }
  count = ir::simplify(Halide::select(op->condition, count + op->padding, Expr(int64_t{0})));
  const std::string name = writer().fresh_name(op->name);
  const std::string thread = is_in_parallel_loop_ ? "omp_get_thread_num()" : "0";
  writer().open(fmt::format("if (auto *{} = frit_take<{}>(team, {}, {}, status))", name,
                            type_name(op->type), thread, bare(expressions().print_scalar(count))));
  expressions().add_memory(op->name, {name, op->type});
  print(op->body);
  writer().line(fmt::format("frit_give_back_scratch(team, {}, {});", thread, name));
  writer().close();
}

void OpenMpPrinter::visit(const ir::ProducerConsumer *op) {
  if (op->is_producer) {
    writer().line("// " + op->name.substr(0, op->name.find('$')));
  }
  print(op->body);
}

}  // namespace frit
