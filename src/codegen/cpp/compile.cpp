#include "codegen/cpp/compile.h"

#include <fmt/format.h>

#include <sstream>

#include "codegen/cpp/openmp_printer.h"
#include "codegen/cpp/plain_indices.h"
#include "codegen/cpp/scalar_code.h"
#include "codegen/lower_kernel.h"
#include "codegen/reduce_quotients.h"
#include "schedules/machines.h"

namespace frit {
namespace {

namespace ir = Halide::Internal;

// A kernel's parameters, and how each is taken from the runtime's list of addresses.
struct CppParameters {
  std::vector<std::string> declarations;
  std::vector<std::string> unpacked;

  void add(const std::string &type, const std::string &name, bool is_buffer) {
    const std::string address = fmt::format("arguments[{}]", declarations.size());
    declarations.push_back(type + name);
    unpacked.push_back(is_buffer ? fmt::format("static_cast<{}>({})", type, address)
                                 : fmt::format("*static_cast<{}*>({})", type, address));
  }
};

CppParameters declare_parameters(const KernelPipeline &pipeline, ExpressionPrinter &expressions) {
  CppParameters parameters;
  const auto add_buffers = [&](const std::vector<Halide::Parameter> &buffers,
                               const std::string &qualifier) {
    for (const Halide::Parameter &buffer : buffers) {
      const std::string name = identifier_for(buffer.name());
      parameters.add(qualifier + type_name(buffer.type()) + " *", name, /*is_buffer=*/true);
      expressions.add_memory(buffer.name(), {name, buffer.type()});
    }
  };
  parameters.add("void *", "team", /*is_buffer=*/false);
  add_buffers(pipeline.inputs, "const ");
  add_buffers(pipeline.outputs, "");
  for (const Halide::Param<int> &symbol : pipeline.symbols.parameters()) {
    parameters.add("int ", symbol.name(), /*is_buffer=*/false);
  }
  parameters.add("int *", fault_word, /*is_buffer=*/false);
  return parameters;
}

}  // namespace

Files compile_for_cpp(const Graph &kernel, const Target &target, const std::string &symbol,
                      ScheduleParameters &parameters) {
  const Machine machine = machine_for(target);
  KernelPipeline pipeline = compose_kernel(kernel, machine, parameters);
  LoopKinds kinds;
  pipeline.schedule.apply = [&kinds, apply = pipeline.schedule.apply](Group &group) {
    apply(group);
    kinds = keep_loops_scalar(group.output);
  };
  ir::Stmt nest;
  // Nothing is handed back, so Halide generates no code, and the target that it is told is idle.
  lower_kernel(pipeline, Halide::Target("x86-64-linux"), symbol, [&](const ir::Stmt &lowered) {
    nest = lowered;
    return ir::Evaluate::make(0);
  });
  std::ostringstream loops;
  loops << nest;

  Writer writer;
  ExpressionPrinter expressions(writer);
  const CppParameters signature = declare_parameters(pipeline, expressions);
  writer.line("#include \"prelude.h\"\n");
  writer.open(
      fmt::format("static int {}(\n    {})", symbol, fmt::join(signature.declarations, ",\n    ")));
  writer.line("int status = 0;");
  OpenMpPrinter(writer, expressions, kinds)
      .print(spell_for_cpp(make_indices_plain(reduce_quotients(nest))));
  writer.line("return status;");
  writer.close();
  writer.line("");
  writer.open(fmt::format("extern \"C\" int {}_argv(void **arguments)", symbol));
  writer.line(
      fmt::format("return {}(\n      {});", symbol, fmt::join(signature.unpacked, ",\n      ")));
  writer.close();
  return {{"loops.txt", loops.str()}, {"kernel.cpp", writer.text()}, {"prelude.h", cpp_prelude()}};
}

}  // namespace frit
