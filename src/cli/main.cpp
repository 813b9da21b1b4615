#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "ir/error.h"

namespace frit::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

// The command line, before its values are interpreted.
struct Arguments {
  std::string source;
  std::string artifact;
  std::string output;
  std::string dump;
  std::vector<std::string> specializations;
  std::string records;
  std::vector<std::string> plugins;
  std::string entry;
  std::string name = "model";
  std::string target = "cpu";
  std::string precision = "f32";
  std::vector<std::string> architectures;
  std::vector<std::string> dims;
  std::vector<std::string> states;
  std::vector<std::string> inputs;
  std::vector<std::string> fills;
  std::vector<std::string> sizes;
  BenchOptions bench;
  ExplainOptions explain;
  TuneOptions tune;
  std::optional<double> tolerance;
  bool no_weights = false;
  bool pauses = false;
  bool no_fuse = false;
  bool vendor_libraries = false;
};

Target target_of(const Arguments &given) {
  try {
    Target target = target_named(given.target, given.architectures, given.precision);
    if (!target.architectures.empty()) {
      verify(target);
    }
    return target;
  } catch (const Error &error) {
    throw UsageError(error.what());
  }
}

// `python/frit/_compile.py` reads the folder's name, and answers once it is done with the folder.
void pause_at(const std::filesystem::path &staged) {
  std::fwrite(staged.c_str(), 1, staged.native().size() + 1, stdout);
  std::fflush(stdout);
  if (std::getchar() == EOF) {
    fail("the compile was called off");
  }
}

CompileOptions compile_options_of(const Arguments &given) {
  if (given.vendor_libraries && target_of(given).backend != Backend::cuda) {
    throw UsageError("--vendor-libraries is for --target cuda");
  }
  return {.model = given.source,
          .output = given.output,
          .name = given.name,
          .target = target_of(given),
          .dims = parse_ranges(given.dims),
          .specializations = parse_specializations(given.specializations),
          .states = parse_states(given.states),
          .with_weights = !given.no_weights,
          .fuse = !given.no_fuse,
          .uses_vendor_libraries = given.vendor_libraries,
          .records = given.records,
          .dump = given.dump,
          .plugins = {given.plugins.begin(), given.plugins.end()},
          .shows_staged = given.pauses ? pause_at : nullptr};
}

CallOptions call_of(const Arguments &given, std::string_view size_option = "--dim") {
  return {given.artifact, given.entry, parse_inputs(given.inputs), parse_fills(given.fills),
          parse_sizes(given.sizes, size_option)};
}

// An option that takes one value each time that it is given.
CLI::Option *add_repeated(CLI::App &command, const std::string &name,
                          std::vector<std::string> &values, const std::string &help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

// With the options that decide which kernels a model becomes.
CLI::App &add_model_command(CLI::App &app, Arguments &given, const std::string &name,
                            const std::string &help) {
  CLI::App &command = *app.add_subcommand(name, help);
  command.add_option("MODEL", given.source, "An .onnx, .pt2 or .frit file, or a generator's .so")
      ->required();
  command.add_option("--target", given.target, "cpu (the default), cuda or cpp");
  add_repeated(command, "--arch", given.architectures,
               "A list such as avx2,avx512 or sm_80,sm_90a; or aarch64 (default: this machine's)")
      ->delimiter(',');
  command.add_option("--precision", given.precision, "f32 (the default), tf32, bf16 or f16");
  add_repeated(command, "--dim", given.dims, "A dimension's range: batch=1..32 or seq=128");
  add_repeated(command, "--state", given.states,
               "Inputs to keep as state, and the outputs that update them: past=present");
  command.add_flag("--no-fuse", given.no_fuse, "Give each op a kernel of its own");
  command.add_flag("--vendor-libraries", given.vendor_libraries,
                   "Let a matmul use cuBLASLt where that is faster");
  command.add_option("--records", given.records, "Schedule parameters, as `frit tune` writes them");
  add_repeated(command, "--plugin", given.plugins, "A library of layers or schedules");
  return command;
}

void add_compile(CLI::App &app, Arguments &given) {
  CLI::App &command = add_model_command(app, given, "compile", "Compile a model into an artifact");
  command.add_option("-o,--output", given.output, "The artifact's folder")->required();
  command.add_option("--name", given.name, "Names its files and C function (default: model)");
  add_repeated(command, "--specialize", given.specializations,
               "Sizes that get kernels of their own: batch=1,seq=128");
  command.add_flag("--no-weights", given.no_weights, "Write no weights.safetensors");
  command.add_option("--dump", given.dump, "A folder for what each step of the compiler made");
  command.add_flag("--pause", given.pauses)->group("");
  command.callback([&] { compile_command(compile_options_of(given)); });
}

CLI::App &add_artifact_command(CLI::App &app, Arguments &given, const std::string &name,
                               const std::string &help) {
  CLI::App &command = *app.add_subcommand(name, help);
  command.add_option("DIR", given.artifact, "The artifact's folder")->required();
  return command;
}

void add_call_options(CLI::App &command, Arguments &given) {
  add_repeated(command, "--input", given.inputs, "An input, as NAME=FILE.npy");
  command.add_option("--entry", given.entry, "The entry to call (default: the first)");
}

void add_made_up_options(CLI::App &command, Arguments &given, const std::string &size_option) {
  add_repeated(command, "--fill", given.fills, "An input that is all one value: position=100");
  add_repeated(command, size_option, given.sizes, "A size for inputs that are not given: seq=128");
}

void add_run(CLI::App &app, Arguments &given) {
  CLI::App &command = add_artifact_command(app, given, "run", "Call an artifact once");
  add_call_options(command, given);
  command.add_option("-o,--output", given.output, "A folder for the outputs")->required();
  command.callback([&] { run_command(call_of(given), given.output); });
}

void add_bench(CLI::App &app, Arguments &given) {
  CLI::App &command = add_artifact_command(app, given, "bench", "Time an artifact");
  add_call_options(command, given);
  add_made_up_options(command, given, "--dim");
  command.add_flag("--kernels", given.bench.lists_kernels, "Time each kernel against its roofline");
  command.add_option("--trace", given.bench.trace, "A file for a trace that Perfetto opens");
  command.callback([&] { bench_command(call_of(given), given.bench); });
}

void add_explain(CLI::App &app, Arguments &given) {
  CLI::App &command =
      add_artifact_command(app, given, "explain", "List the kernels, and why each boundary stands");
  ExplainOptions &options = given.explain;
  CLI::Option *html =
      command.add_option("--html", options.html, "A file for a page that draws them");
  command.add_option("--dump", options.dump, "The compile's dump, for the page to show code")
      ->needs(html);
  command.add_option("--trace", options.trace, "A trace of `frit bench`, for it to show times")
      ->needs(html);
  command.callback([&] {
    options.artifact = given.artifact;
    explain_command(options);
  });
}

void add_verify(CLI::App &app, Arguments &given) {
  CLI::App &command =
      add_model_command(app, given, "verify", "Compare a model's results with the reference's");
  add_call_options(command, given);
  add_made_up_options(command, given, "--size");
  command.add_option("--artifact", given.artifact, "Check this one, and compile nothing");
  command.add_option("--tolerance", given.tolerance, "The relative error that is allowed")
      ->check(CLI::NonNegativeNumber);
  command.callback([&] {
    verify_command(compile_options_of(given), call_of(given, "--size"), given.tolerance);
  });
}

void add_tune(CLI::App &app, Arguments &given) {
  CLI::App &command = add_model_command(app, given, "tune",
                                        "Time the compiler's open choices, and record the best");
  command.footer("MODEL may also be a folder that --build wrote, whose candidates are then timed.");
  TuneOptions &options = given.tune;
  command.add_option("-o,--output", options.records, "The file of records")->required();
  command.add_option("--budget", options.budget, "The seconds to spend (default: 60)")
      ->check(CLI::PositiveNumber);
  add_repeated(command, "--size", given.sizes, "A dimension's size to tune for: seq=128");
  command.add_option("--integers", options.integers,
                     "The value of every integer that a kernel reads");
  command.add_option("--candidates", options.candidates, "How many of a kernel one trial has")
      ->check(CLI::PositiveNumber);
  command.add_option("--patience", options.patience, "The seconds until a candidate has hung")
      ->check(CLI::PositiveNumber);
  command.add_option("--build", options.trials, "A folder for candidates, to be timed elsewhere");
  command.callback([&] {
    options.sizes = parse_sizes(given.sizes, "--size");
    tune_command(compile_options_of(given), options);
  });

  // With no group, it is left out of the help.
  CLI::App &trial = *app.add_subcommand("tune-trial")->group("");
  trial.add_option("TRIAL", options.trials)->required();
  trial.add_option("LOG", options.records)->required();
  trial.add_option("PATIENCE", options.patience)->required();
  trial.callback([&] { trial_command(options.trials, options.records, options.patience); });
}

int run(int count, char **words) {
  Arguments given;
  CLI::App app("Frit compiles neural networks into small libraries for CPU or CUDA.", "frit");
  app.set_version_flag("--version", "frit " FRIT_VERSION);
  app.require_subcommand(1);
  add_compile(app, given);
  add_run(app, given);
  add_bench(app, given);
  add_explain(app, given);
  add_verify(app, given);
  add_tune(app, given);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }
  return 0;
}

int report(const char *message, int status) {
  std::fprintf(stderr, "frit: %s\n", message);
  return status;
}

}  // namespace
}  // namespace frit::cli

int main(int count, char **words) {
  using namespace frit::cli;
  // A write past the limit on file size then fails as any other does, and is cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  // A parent that ignores this passes that on, and the status of each child would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  try {
    return run(count, words);
  } catch (const UsageError &error) {
    return report(error.what(), usage_status);
  } catch (const std::bad_alloc &) {
    return report("out of memory", failure_status);
  } catch (const std::exception &error) {
    return report(error.what(), failure_status);
  }
}
