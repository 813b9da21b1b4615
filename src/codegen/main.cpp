// frit-worker compiles one kernel. It is a program of its own because Halide's generated names come
// from global counters, so that only a fresh process gives the same bytes each time, and because
// nothing else in Frit then needs to load Halide.

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "codegen/compile.h"
#include "ir/error.h"
#include "ir/text.h"

namespace frit {
namespace {

struct Request {
  std::string kernel;
  std::string backend = "cpu";
  std::vector<std::string> architectures;
  std::string precision = "f32";
  std::string symbol = "kernel";
  std::string folder = ".";
  std::vector<std::string> settings;
  bool identify = false;
};

void serve(const Request &request) {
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
    const auto path = std::filesystem::path(request.folder) / name;
    if (!(std::ofstream(path, std::ios::binary) << contents << std::flush)) {
      fail("cannot write '{}'", path.string());
    }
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
  app.add_option("-o", request.folder);
  app.add_flag("--identify", request.identify);
  CLI11_PARSE(app, count, arguments);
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
