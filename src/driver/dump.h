#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "artifact/contents.h"
#include "driver/compile.h"
#include "passes/optimize.h"

namespace frit {

// Writes what each step made as soon as it is made, so a compile that fails shows how far it got.
// Without `options.dump`, it does nothing.
class Dump {
 public:
  explicit Dump(const CompileOptions &options);

  // model.frit and model.safetensors, which reproduce the compile.
  void source(const Model &model, const Target &target);
  // passes/NN-PASS.frit
  PassObserver passes_of(const std::string &entry);
  // groups.txt, and kernels/SYMBOL.frit
  void plan(const Plan &plan, const Target &target) const;
  // kernels/SYMBOL.loops.txt, and what was printed or compiled from it
  void kernels(const std::vector<CompiledKernel> &kernels, const Target &target) const;

 private:
  // Those files of an architecture after the first go in a folder of its name.
  std::filesystem::path folder_for(const Target &target) const;

  const CompileOptions &options_;
  const std::filesystem::path &folder_;
  std::string first_architecture_;
  int passes_ = 0;
};

}  // namespace frit
