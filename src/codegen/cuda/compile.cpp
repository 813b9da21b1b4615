#include "codegen/cuda/compile.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "codegen/cuda/loop_nest.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/templates.h"
#include "ir/error.h"
#include "schedules/cuda/mma/tensor_cores.h"
#include "schedules/machines.h"

namespace frit {
namespace {

using Json = nlohmann::json;

Json texts_of(const Shape &dims) {
  Json texts = Json::array();
  for (const Dim &dim : dims) {
    texts.push_back(dim.text());
  }
  return texts;
}

// What artifact/program.cpp reads.
std::string launch_json(const CudaSource &source, const Target &target) {
  Json variants = Json::array();
  for (const auto &[symbol, grid, takes_list] : source.variants) {
    Json maps = Json::array();
    for (const TensorMap &map : grid.maps) {
      maps.push_back({{"input", map.input},
                      {"type", map.type},
                      {"offset", map.offset.text()},
                      {"extents", texts_of(map.extents)},
                      {"strides", texts_of(map.strides)},
                      {"box", map.box},
                      {"lower", map.lower},
                      {"upper", map.upper},
                      {"steps", map.steps}});
    }
    variants.push_back({{"symbol", symbol},
                        {"blocks", grid.blocks.text()},
                        {"threads", grid.threads},
                        {"shared_bytes", grid.shared_bytes},
                        {"resident", grid.resident},
                        {"uses_pdl", cuda::is_from_hopper_on(target)},
                        {"multi_tensor_words", takes_list ? list_words : 0},
                        {"slack", grid.slack.text()},
                        {"aligned", grid.aligned},
                        {"maps", maps}});
  }
  return variants.dump();
}

}  // namespace

Files compile_for_cuda(const Graph &kernel, const Target &target, const std::string &symbol,
                       ScheduleParameters &parameters) {
  const Machine machine = machine_for(target);
  KernelPipeline pipeline = compose_kernel(kernel, machine, parameters);
  const Signature signature = signature_of(kernel, pipeline, symbol);
  const CudaSource source = pipeline.schedule.tensor_cores.empty()
                                ? print_loop_nest(pipeline, signature)
                                : print_templates(pipeline, signature);
  for (const Variant &variant : source.variants) {
    if (variant.grid.shared_bytes > machine.shared_bytes) {
      fail("the kernel needs {} bytes of shared memory a block, and code for {} can count on {}",
           variant.grid.shared_bytes, target.architectures.at(0), machine.shared_bytes);
    }
  }
  Files files = {{"loops.txt", source.loops},
                 {"kernel.cu", source.text},
                 {"launch.json", launch_json(source, target)}};
  const Nvrtc nvrtc;
  for (const std::string &architecture : target.architectures) {
    Nvrtc::Code code = nvrtc.compile(source.text, architecture);
    files.emplace("kernel.ptx", std::move(code.ptx));
    files.emplace(fmt::format("kernel.{}.cubin", architecture), std::move(code.cubin));
  }
  return files;
}

}  // namespace frit
