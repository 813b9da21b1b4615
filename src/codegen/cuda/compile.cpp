#include "codegen/cuda/compile.h"

#include <fmt/core.h>

#include "codegen/cuda/loop_nest.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/templates.h"

namespace frit {
namespace {

// A Dim's text may hold quoted names, whose quotes and backslashes JSON needs escaped.
std::string launch_json(const CudaSource &source) {
  using Halide::Internal::replace_all;
  const std::string blocks =
      replace_all(replace_all(source.blocks.text(), "\\", "\\\\"), "\"", "\\\"");
  return fmt::format(R"({{"blocks": "{}", "threads": [{}, {}, {}], "shared_bytes": {}}})", blocks,
                     source.threads[0], source.threads[1], source.threads[2], source.shared_bytes);
}

}  // namespace

Files compile_for_cuda(const Graph &kernel, const Target &target, const std::string &symbol,
                       ScheduleParameters &parameters) {
  KernelPipeline pipeline = compose_kernel(kernel, target, parameters);
  const Signature signature = signature_of(kernel, pipeline, symbol);
  const CudaSource source = pipeline.schedule.tensor_cores ? print_template(pipeline, signature)
                                                           : print_loop_nest(pipeline, signature);
  Files files = {{"loops.txt", source.loops},
                 {"kernel.cu", source.text},
                 {"launch.json", launch_json(source)}};
  const Nvrtc nvrtc;
  for (const std::string &architecture : target.architectures) {
    Nvrtc::Code code = nvrtc.compile(source.text, architecture);
    files.emplace("kernel.ptx", std::move(code.ptx));
    files.emplace(fmt::format("kernel.{}.cubin", architecture), std::move(code.cubin));
  }
  return files;
}

}  // namespace frit
