#include "codegen/compile.h"

#include <Halide.h>

#include "codegen/cpp/compile.h"
#include "codegen/cpu/compile.h"
#include "codegen/cuda/compile.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/user/halide_errors.h"
#include "codegen/user/schedule.h"
#include "ir/error.h"

namespace frit {

Files compile_kernel(const Graph &kernel, const Target &target, const std::string &symbol,
                     ScheduleParameters &parameters) {
  try {
    const auto for_processor = target.as_cpp ? compile_for_cpp : compile_for_cpu;
    const auto compile = target.backend == Backend::cpu ? for_processor : compile_for_cuda;
    Files files = compile(kernel, target, symbol, parameters);
    if (!requested_packing().empty()) {
      files["packing.txt"] = requested_packing();
    }
    return files;
  } catch (const Halide::Error &error) {
    fail("{}", message_of(error));
  }
}

std::string identify_compilers(Backend backend) {
  const std::string halide = fmt::format("Halide {}.{}.{}", HALIDE_VERSION_MAJOR,
                                         HALIDE_VERSION_MINOR, HALIDE_VERSION_PATCH);
  return backend == Backend::cpu ? halide : halide + ", " + Nvrtc().identity();
}

}  // namespace frit
