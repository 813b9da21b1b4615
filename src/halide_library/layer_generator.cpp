// The generator "frit_layer", which gives one of Frit's kernels the interface of a Halide pipeline.
//
// A kernel takes bare addresses and checks nothing. So Halide is given a stand-in that has the
// layer's buffers, for which it writes the usual checks, and the kernel then replaces its loops.

#include <Halide.h>

#include <algorithm>

#include "codegen/cpu/compile.h"
#include "codegen/lower_kernel.h"
#include "generators/arithmetic.h"
#include "generators/strict.h"
#include "ir/error.h"
#include "ir/text.h"
#include "passes/optimize.h"
#include "planner/plan.h"
#include "schedules/machines.h"
#include "system/files.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

Target target_like(const Halide::Target &target) {
  if (target.arch == Halide::Target::ARM) {
    return {.architectures = {"aarch64"}};
  }
  return {.architectures = {target.has_feature(Halide::Target::AVX512) ? "avx512" : "avx2"}};
}

Plan plan_one_kernel(const Graph &graph, const std::string &file, const Target &target) {
  Plan plan =
      plan_model({.entries = {{"main", optimize(graph)}}}, machine_for(target), {.lowers = false});
  const EntryPlan &entry = plan.entries.front();
  const std::vector<Launch> &launches = entry.sequence.launches;
  if (!plan.weights.empty() || !plan.states.empty() || !plan.constants.empty() ||
      entry.outputs.size() != 1) {
    fail("{} must have one output, and no weight, state or table; make each of those an input",
         file);
  }
  if (!entry.flow.sequences.empty()) {
    fail("{} has control flow, and a Halide library is one kernel; use frit_add_model for it",
         file);
  }
  if (launches.size() != 1 || !plan.prepare.launches.empty()) {
    fail("{} takes {} kernels, and a Halide library is one; use frit_add_model for it", file,
         launches.size() + plan.prepare.launches.size());
  }
  for (const Op op : {Op::gather, Op::scatter, Op::check}) {
    if (!plan.kernels.front().nodes_of(op).empty()) {
      fail("{} {} data, whose faults only an artifact can report", file,
           op == Op::check ? "checks" : "indexes by");
    }
  }
  return plan;
}

// The stand-in does not have the kernel's parameters, so lets of the same names take their place.
class ForgetParameters : public ir::IRMutator {
  using IRMutator::visit;

  Expr visit(const ir::Variable *op) override { return ir::Variable::make(op->type, op->name); }

  Expr visit(const ir::Load *op) override {
    return ir::Load::make(op->type, op->name, mutate(op->index), {}, {}, mutate(op->predicate),
                          op->alignment);
  }

  ir::Stmt visit(const ir::Store *op) override {
    return ir::Store::make(op->name, mutate(op->value), mutate(op->index), {},
                           mutate(op->predicate), op->alignment);
  }
};

class ReplaceLoops : public ir::IRMutator {
 public:
  explicit ReplaceLoops(ir::Stmt loops) : loops_(std::move(loops)) {}

 private:
  using IRMutator::visit;

  ir::Stmt visit(const ir::ProducerConsumer * /*op*/) override { return loops_; }

  ir::Stmt loops_;
};

Expr data_of(const std::string &name) {
  const Expr buffer = ir::Variable::make(Halide::type_of<halide_buffer_t *>(), name + ".buffer");
  return ir::Call::make(Halide::Handle(), ir::Call::buffer_get_host, {buffer}, ir::Call::Extern);
}

class LayerGenerator : public Halide::Generator<LayerGenerator> {
 public:
  GeneratorParam<std::string> model{"model", ""};

  void configure() {
    graph_ = parse_graph(read_file(model.value()));
    plan_ = plan_one_kernel(graph_, model, target_like(get_target()));
    for (const Port &port : entry().inputs) {
      inputs_.push_back(add_input<Buffer<>>(port.name, memory_type(port.type), rank_of(port)));
    }
    const Port &port = entry().outputs.front();
    output_ = add_output<Buffer<>>(port.name, memory_type(port.type), rank_of(port));
  }

  void generate() {
    define_stand_in();
    declare_shapes();
    ScheduleParameters defaults;
    const Machine machine = machine_for(target_like(get_target()));
    KernelPipeline pipeline = compose_kernel(plan_.kernels.front(), machine, defaults);

    ir::Stmt loops;
    lower_kernel(pipeline, get_target(), "kernel", [&](const ir::Stmt &nest) {
      loops = ForgetParameters().mutate(finish_for_cpu(nest));
      return ir::Evaluate::make(0);
    });
    get_pipeline().add_custom_lowering_pass(new ReplaceLoops(bind(pipeline, loops)));
  }

 private:
  const EntryPlan &entry() const { return plan_.entries.front(); }
  static int rank_of(const Port &port) { return static_cast<int>(port.shape.size()); }

  // It reads each input, so that each is checked, and is strict, as the module must be.
  void define_stand_in() {
    Expr sum = 0.0F;
    for (Input<Buffer<>> *input : inputs_) {
      const std::vector<Expr> origin(input->dimensions(), 0);
      sum = strict::add(sum, Halide::cast<float>((*input)(origin)));
    }
    (*output_)(std::vector<Var>(output_->dimensions())) = Halide::cast(output_->type(), sum);
  }

  // Each symbol is the first extent that it stands for.
  void find_symbols() {
    for (const auto &[name, range] : graph_.symbols()) {
      for (size_t index = 0; index < inputs_.size() && !extents_.contains(name); ++index) {
        const Shape &shape = entry().inputs[index].shape;
        const auto found = std::find(shape.rbegin(), shape.rend(), Dim::symbol(name, range));
        if (found != shape.rend()) {
          extents_[name] = inputs_[index]->dim(static_cast<int>(found - shape.rbegin())).extent();
        }
      }
      if (!extents_.contains(name)) {
        fail("no input of {} has the extent '{}'", model.value(), name);
      }
      const auto max = static_cast<int>(std::min<int64_t>(range.max, INT32_MAX));
      add_requirement(extents_[name] >= static_cast<int>(range.min) && extents_[name] <= max,
                      "dimension " + name + " is out of its range");
    }
  }

  // The value of each of a graph's symbols, by the name that Halide has for it.
  std::map<std::string, Expr> values_of(const Graph &graph, const Symbols &symbols) const {
    std::map<std::string, Expr> values;
    for (const auto &[name, range] : graph.symbols()) {
      values.emplace(symbols.parameters()[values.size()].name(), extents_.at(name));
    }
    return values;
  }

  // Every buffer is dense, and has its port's shape with the last axis as dimension 0.
  void declare_shapes() {
    find_symbols();
    const Symbols symbols(graph_);
    const auto declare = [&](auto &buffer, const Port &port) {
      Expr stride = 1;
      int axis = 0;
      for (const Expr &symbolic : symbols.reversed(port.shape)) {
        const Expr extent = ir::substitute(values_of(graph_, symbols), symbolic);
        auto dimension = buffer.dim(axis++).set_min(0).set_stride(stride);
        if (!ir::equal(extent, dimension.extent())) {
          dimension.set_extent(extent);
        }
        stride *= extent;
      }
    };
    for (size_t index = 0; index < inputs_.size(); ++index) {
      declare(*inputs_[index], entry().inputs[index]);
    }
    declare(*output_, entry().outputs.front());
  }

  // Gives the kernel its buffers, its symbols and its fault word.
  ir::Stmt bind(const KernelPipeline &pipeline, ir::Stmt loops) const {
    std::vector<Halide::Parameter> buffers = pipeline.inputs;
    buffers.push_back(pipeline.outputs.front());
    const std::vector<frit::Buffer> &arguments = entry().sequence.launches.front().arguments;
    for (size_t index = 0; index < buffers.size(); ++index) {
      const Port &port = (index < pipeline.inputs.size() ? entry().inputs : entry().outputs)
                             .at(arguments[index].index);
      loops = ir::substitute(buffers[index].name() + ".buffer", data_of(port.name), loops);
    }
    for (const auto &[name, value] : values_of(plan_.kernels.front(), pipeline.symbols)) {
      loops = ir::LetStmt::make(name, value, loops);
    }
    // The word must be 0 without the compiler knowing, as the top bit of an address is.
    const Expr address = Halide::reinterpret<uint64_t>(data_of(entry().outputs.front().name));
    const Expr zero = Halide::reinterpret<float>(Halide::cast<uint32_t>(address >> 63));
    const ir::Stmt clear = ir::Store::make(fault_word, zero, 0, {}, ir::const_true(), {});
    return ir::Allocate::make(fault_word, Halide::Float(32), Halide::MemoryType::Stack, {1},
                              ir::const_true(), ir::Block::make(clear, loops));
  }

  Graph graph_;
  Plan plan_;
  std::map<std::string, Expr> extents_;  // by symbol
  std::vector<Input<Buffer<>> *> inputs_;
  Output<Buffer<>> *output_ = nullptr;
};

}  // namespace
}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::LayerGenerator, frit_layer)
