#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "bench/report.h"
#include "cli/arguments.h"
#include "driver/architecture.h"
#include "driver/exported_program.h"
#include "driver/source.h"
#include "explain/explain.h"
#include "explain/page.h"
#include "harness/run.h"
#include "ir/error.h"
#include "quantize/quantize.h"
#include "system/files.h"
#include "system/interrupts.h"
#include "system/replacing.h"
#include "tune/tune.h"
#include "verify/verify.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;
using namespace tools;
using Words = std::vector<std::string>;

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr int most_threads = 4096;
constexpr const char *model_group = "Compiling a model's file";

struct CommandLine {
  CompileOptions compile;
  CallOptions call;
  BenchOptions bench;
  PageOptions page;
  VerifyOptions verify;
  TuneOptions tune;
  // These are interpreted together, once all are known.
  std::string target = "cpu";
  QuantizeOptions quantize;
  Words architectures;
  Words dims;

  fs::path output;
  bool as_json = false;
};

void print(const std::string &text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the report: {}", system_reason());
  }
}

// `python/frit/_compile.py` reads the folder's name, and answers once it is done with the folder.
void pause_at(const fs::path &staged) {
  print(staged.string() + '\0');
  if (std::getchar() == EOF) {
    fail("the compile was called off");
  }
}

Target target_of(const CommandLine &given) {
  try {
    const Target target = target_named(given.target, given.architectures, given.quantize.precision);
    given.quantize.verify();
    if (!target.architectures.empty()) {
      verify(target);
    }
    return target;
  } catch (const Error &error) {
    throw UsageError(error.what());
  }
}

CompileOptions compile_options_of(const CommandLine &given) {
  CompileOptions options = given.compile;
  options.target = target_of(given);
  if (options.uses_vendor_libraries && options.target.backend != Backend::cuda) {
    throw UsageError("--vendor-libraries is for --target cuda");
  }
  options.dims = parse_ranges(given.dims);
  options.warns = [](const std::string &text) { fmt::print(stderr, "frit: warning: {}\n", text); };
  if (given.quantize.is_wanted()) {
    options.source = std::make_shared<ImportedModel>(quantize(options, given.quantize));
  }
  return options;
}

// Where the ranges are settled, --dim can only mean a size for the call.
void take_dims_as_sizes(CommandLine &given) {
  if (fs::is_directory(given.compile.model) || !takes_ranges(given.compile.model)) {
    given.call.sizes.merge(parse_sizes(std::exchange(given.dims, {}), "--dim"));
  }
}

// The artifact that was named, or one of the model that was.
Description artifact_of(const CLI::App &command, const CommandLine &given) {
  const fs::path &path = given.compile.model;
  if (!fs::exists(path)) {
    fail("{} is not a Frit artifact or a model: there is no such file or folder", path.string());
  }
  if (!fs::is_directory(path)) {
    return describe_model(compile_options_of(given));
  }
  for (const CLI::Option *option : command.get_options()) {
    if (option->get_group() == model_group && option->count() > 0) {
      throw UsageError(fmt::format("{} is for a model's file, and {} is compiled already",
                                   option->get_name(), path.string()));
    }
  }
  return describe_artifact(path);
}

// An option that takes one value each time that it is given.
template <typename Values, typename Parse = std::identity>
CLI::Option *add_repeated(CLI::App &command, const std::string &name, Values &values,
                          const std::string &help, Parse parse = {}) {
  const auto take = [&values, parse](const Words &words) {
    const auto parsed = parse(words);
    values = Values(parsed.begin(), parsed.end());
  };
  return command.add_option_function<Words>(name, take, help)->allow_extra_args(false);
}

CLI::App &add_command(CLI::App &app, const std::string &name, const std::string &help,
                      const Words &examples) {
  std::string footer = examples.size() > 1 ? "Examples:" : "Example:";
  for (const std::string &example : examples) {
    footer += fmt::format("\n  frit {} {}", name, example);
  }
  return *app.add_subcommand(name, help)->footer(footer);
}

// Those that decide which kernels a model becomes.
void add_model_options(CLI::App &command, CommandLine &given, const std::string &alternative = "") {
  CompileOptions &options = given.compile;
  command
      .add_option("MODEL", options.model,
                  "An .onnx, .pt2 or .frit file, or a generator's .so" + alternative)
      ->required();
  command.option_defaults()->group(model_group);
  add_repeated(command, "--dim", given.dims, "A dimension's size or range: seq=128, batch=1..32");
  command.add_option("--target", given.target, "cpu (the default), cuda or cpp");
  add_repeated(command, "--arch", given.architectures,
               "A list such as avx2,avx512 or sm_80,sm_90a; or aarch64 (default: this machine's)")
      ->delimiter(',');
  command.add_option("--precision", given.quantize.precision,
                     "f32 (the default), tf32, bf16, f16, int8 or fp8");
  command.add_option("--weight-type", given.quantize.weight_type,
                     "int8, int4 or fp8, for the weights alone");
  add_repeated(command, "--calibration", given.quantize.calibration,
               "A .npz file of sample inputs, by name");
  command.add_option("--max-error", given.quantize.max_error,
                     "Quantise the layers that keep the outputs' relative error under this");
  add_repeated(command, "--state", options.states,
               "Inputs to keep as state, and the outputs that update them: past=present",
               parse_states);
  command.add_flag_callback(
      "--no-fuse", [&] { options.fuse = false; }, "Give each op a kernel of its own");
  command.add_flag("--vendor-libraries", options.uses_vendor_libraries,
                   "Let a matmul use cuBLASLt where that is faster");
  command.add_option("--records", options.records,
                     "Schedule parameters, as `frit tune` writes them");
  add_repeated(command, "--plugin", options.plugins, "A library of layers or schedules");
  command.option_defaults()->group("Options");
}

void add_sizes(CLI::App &command, SymbolValues &sizes, const std::string &help) {
  add_repeated(command, "--size", sizes, help,
               [](const Words &words) { return parse_sizes(words, "--size"); });
}

void add_call_options(CLI::App &command, CallOptions &call, bool makes_up_inputs) {
  add_repeated(command, "--input", call.inputs, "An input, as NAME=FILE.npy", parse_inputs);
  command.add_option("--entry", call.entry, "The entry to call (default: the first)");
  if (makes_up_inputs) {
    add_repeated(command, "--fill", call.fills, "An input that is all one value: position=100",
                 parse_fills);
    add_sizes(command, call.sizes, "A size within a range, for inputs that are not given: seq=128");
  }
}

void compile_and_report(CommandLine given) {
  const auto start = std::chrono::steady_clock::now();
  const fs::path model = given.compile.model;
  std::optional<DeferredInterrupts> interrupts;
  std::optional<TemporaryFolder> scripts;
  if (fs::is_directory(model)) {
    target_of(given);
    interrupts.emplace();
    given.compile.model = scripts.emplace(fs::temp_directory_path()).path() / "model.frit-script";
    given.quantize.calibration = translate_language_model(
        {model, given.target, given.quantize.precision, parse_ranges(std::exchange(given.dims, {})),
         given.quantize.calibration},
        given.compile.model);
  }
  const CompileOptions options = compile_options_of(given);
  const CompileReport report = compile(options);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const std::string &origin = report.architecture_origin;
  fmt::print("Compiled {} for {} {}{} in {}\n", model.string(), name_of(report.target),
             architectures_text(report.target), origin.empty() ? "" : " (" + origin + ")",
             given.quantize.precision);
  if (options.source) {
    fmt::print("{}\n", describe_artifact(options.output).quantization);
  }
  fmt::print("{} in {}; {} built, {} from the cache; {:.1f} s\n", counted(report.source_ops, "op"),
             counted(report.launches, "kernel"), report.kernels_built, report.kernels_cached,
             seconds.count());
  fmt::print("Wrote {}{}\n", options.output.string(),
             report.has_weights ? "" : ", without weights");
}

void add_compile(CLI::App &app, CommandLine &given) {
  CLI::App &command = add_command(app, "compile", "Compile a model into an artifact",
                                  {"model.onnx --dim batch=1..32 -o out"});
  add_model_options(command, given, "; or the folder of a model of transformers'");
  CompileOptions &options = given.compile;
  command.add_option("-o,--output", options.output, "The artifact's folder")->required();
  command.add_option("--name", options.name, "Names its files and C function (default: model)");
  add_repeated(command, "--specialize", options.specializations,
               "Sizes that get kernels of their own: batch=1,seq=128", parse_specializations);
  command.add_flag_callback(
      "--no-weights", [&] { options.with_weights = false; }, "Write no weights.safetensors");
  command.add_option("--dump", options.dump, "A folder for what each step of the compiler made");
  command.add_flag_callback("--pause", [&] { options.shows_staged = pause_at; })->group("");
  command.callback([&] { compile_and_report(given); });
}

void add_run(CLI::App &app, CommandLine &given) {
  CLI::App &command =
      add_command(app, "run", "Call an artifact once", {"out --input x=x.npy -o results"});
  command.add_option("DIR", given.compile.model, "The artifact's folder")->required();
  add_call_options(command, given.call, false);
  command.add_option("-o,--output", given.output, "A folder for the outputs")->required();
  command.callback(
      [&] { print(run_once(describe_artifact(given.compile.model), given.call, given.output)); });
}

void add_bench(CLI::App &app, CommandLine &given) {
  CLI::App &command =
      add_command(app, "bench", "Time a model or an artifact",
                  {"model.onnx --dim batch=8 --threads 2", "out --dim batch=8 --kernels"});
  add_model_options(command, given, "; or an artifact's folder");
  command.get_option("--dim")->group("Options");
  add_call_options(command, given.call, true);
  BenchOptions &options = given.bench;
  command
      .add_option("--threads", options.threads,
                  "On a CPU (default: OMP_NUM_THREADS, or one a core)")
      ->check(CLI::Range(1, most_threads).description(""));
  command.add_flag("--kernels", options.lists_kernels, "Time each kernel against its roofline");
  command.add_flag("--json", given.as_json, "Print the report as JSON");
  command.add_option("--trace", options.trace, "A file for a trace that Perfetto opens");
  command.callback([&] {
    take_dims_as_sizes(given);
    const Measurement measured = bench(artifact_of(command, given), given.call, options);
    print(given.as_json ? report_as_json(measured) : report_as_text(measured));
    if (!options.trace.empty() && !given.as_json) {
      fmt::print("Wrote {}\n", options.trace.string());
    }
  });
}

void add_explain(CLI::App &app, CommandLine &given) {
  CLI::App &command = add_command(app, "explain", "Show where the time goes, and list the kernels",
                                  {"model.onnx --dim batch=8", "out --html page.html"});
  add_model_options(command, given, "; or an artifact's folder");
  CLI::Option *html =
      command.add_option("--html", given.output, "A file for a page that draws them");
  command.add_option("--dump", given.page.dump, "The compile's dump, for the page to show code")
      ->needs(html);
  command.add_option("--trace", given.page.trace, "A trace of `frit bench`, for it to show times")
      ->needs(html);
  command.callback([&] {
    given.compile.with_weights = false;
    const Description artifact = artifact_of(command, given);
    if (given.output.empty()) {
      print(explain(artifact));
    } else {
      replace_file(given.output, page_of(artifact, given.page));
      fmt::print("Wrote {}\n", given.output.string());
    }
  });
}

void add_verify(CLI::App &app, CommandLine &given) {
  CLI::App &command =
      add_command(app, "verify", "Compare a model's results with the reference's",
                  {"model.onnx --dim batch=1..32 --size batch=3", "model.onnx --artifact out"});
  add_model_options(command, given);
  add_call_options(command, given.call, true);
  command.add_option("--artifact", given.verify.artifact, "Check this one, and compile nothing");
  add_repeated(command, "--expect", given.verify.expected,
               "An output as it should be, in place of the reference's: NAME=FILE.npy",
               parse_inputs);
  command.add_option("--tolerance", given.verify.tolerance, "The relative error that is allowed")
      ->check(CLI::NonNegativeNumber);
  command.callback([&] {
    take_dims_as_sizes(given);
    verify_model(compile_options_of(given), given.call, given.verify, stdout);
  });
}

void add_tune(CLI::App &app, CommandLine &given) {
  CLI::App &command =
      add_command(app, "tune", "Time the compiler's open choices, and record the best",
                  {"model.onnx --dim batch=1..32 --size batch=8 -o model.records"});
  add_model_options(command, given, "; or a folder that --build wrote");
  TuneOptions &options = given.tune;
  command.add_option("-o,--output", options.records, "The file of records")->required();
  command.add_option("--budget", options.budget, "The seconds to spend (default: 60)")
      ->check(CLI::PositiveNumber);
  add_sizes(command, options.sizes, "A dimension's size to tune for: seq=128");
  command.add_option("--integers", options.integers,
                     "The value of every integer that a kernel reads");
  command.add_option("--candidates", options.candidates, "How many of a kernel one trial has")
      ->check(CLI::PositiveNumber);
  command.add_option("--patience", options.patience, "The seconds until a candidate has hung")
      ->check(CLI::PositiveNumber);
  command.add_option("--build", options.trials, "A folder for candidates, to be timed elsewhere");
  command.callback([&] {
    options.timer = {fs::read_symlink("/proc/self/exe"), "tune-trial"};
    print(tune(compile_options_of(given), options));
  });

  // With no group, it is left out of the help.
  CLI::App &trial = *app.add_subcommand("tune-trial")->group("");
  trial.add_option("TRIAL", options.trials)->required();
  trial.add_option("LOG", options.records)->required();
  trial.add_option("PATIENCE", options.patience)->required();
  trial.callback([&] { time_candidates(options.trials, options.records, options.patience); });
}

int run(int count, char **words) {
  CommandLine given;
  CLI::App app("Frit compiles neural networks into small libraries for CPU or CUDA.", "frit");
  app.set_version_flag("--version", "frit " FRIT_VERSION);
  app.require_subcommand(1);
  for (const auto add : {add_compile, add_run, add_bench, add_explain, add_verify, add_tune}) {
    add(app, given);
  }
  app.footer(
      "Example:\n  frit compile model.onnx --dim batch=1..32 -o out\n  frit bench out --dim "
      "batch=8");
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
