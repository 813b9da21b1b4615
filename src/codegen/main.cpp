// frit-worker compiles one kernel. It is a program of its own because Halide's generated names come
// from global counters, so that only a fresh process gives the same bytes each time, and because
// nothing else in Frit then needs to load Halide. For the same reason it alone loads plugins, and
// so it also runs generators and evaluates users' layers.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "codegen/compile.h"
#include "codegen/user/requests.h"
#include "ir/error.h"
#include "ir/text.h"
#include "plugins/registry.h"

namespace frit {
namespace {

struct Request {
  std::string kernel;
  std::string backend = "cpu";
  std::vector<std::string> architectures;
  std::string precision = "f32";
  std::string symbol = "kernel";
  std::string output = ".";
  std::vector<std::string> settings;
  unsigned patience = 0;  // the seconds after which it ends itself, or 0 for never
  bool identify = false;

  std::vector<std::string> plugins;
  std::string generator;
  std::string onnx;
  std::vector<std::tuple<std::string, int64_t, int64_t>> dims;
  bool no_weights = false;
  std::string layer;
};

void compile(const Request &request) {
  const Target target = target_named(request.backend, request.architectures, request.precision);
  if (request.identify) {
    std::cout << identify_compilers(target.backend) << '\n';
    return;
  }
  verify(target);
  std::ostringstream text;
  if (!(text << std::ifstream(request.kernel).rdbuf())) {
    fail("cannot read '{}'", request.kernel);
  }
  ScheduleParameters parameters(request.settings);
  Files files = compile_kernel(parse_graph(text.str()), target, request.symbol, parameters);
  files["parameters.txt"] = parameters.report();
  for (const auto &[name, contents] : files) {
    const auto path = std::filesystem::path(request.output) / name;
    if (!(std::ofstream(path, std::ios::binary) << contents << std::flush)) {
      fail("cannot write '{}'", path.string());
    }
  }
}

void serve(const Request &request) {
  if (!request.generator.empty()) {
    load_plugin(request.generator, /*is_generator=*/true);
  }
  for (const std::string &plugin : request.plugins) {
    load_plugin(plugin);
  }
  if (!request.generator.empty() || !request.onnx.empty()) {
    SourceRequest source{.onnx = request.onnx, .with_weights = !request.no_weights};
    for (const auto &[name, min, max] : request.dims) {
      source.dims[name] = {min, max};
    }
    describe_model(source, request.output);
  } else if (!request.layer.empty()) {
    evaluate_layer_file(request.layer, request.output);
  } else {
    compile(request);
  }
}

int run(int count, char **arguments) {
  Request request;
  CLI::App app("Compiles one kernel for `frit compile`.");
  app.add_option("kernel", request.kernel);
  app.add_option("--target", request.backend);
  app.add_option("--arch", request.architectures)->delimiter(',')->allow_extra_args(false);
  app.add_option("--precision", request.precision);
  app.add_option("--symbol", request.symbol);
  app.add_option("--set", request.settings)->allow_extra_args(false);
  app.add_option("--patience", request.patience);
  app.add_option("-o", request.output);
  app.add_flag("--identify", request.identify);
  app.add_option("--plugin", request.plugins)->allow_extra_args(false);
  app.add_option("--generator", request.generator);
  app.add_option("--onnx", request.onnx);
  app.add_option("--dim", request.dims)->allow_extra_args(false);
  app.add_flag("--no-weights", request.no_weights);
  app.add_option("--evaluate", request.layer);
  CLI11_PARSE(app, count, arguments);
  alarm(request.patience);
  serve(request);
  return 0;
}

}  // namespace
}  // namespace frit

int main(int count, char **arguments) {
  try {
    return frit::run(count, arguments);
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
