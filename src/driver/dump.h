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
  void source(const Model &model, const Target &target) const;
  // passes/NN-PASS.frit
  PassObserver passes_of(const std::string &entry);
  // groups.txt, and kernels/SYMBOL.frit
  void plan(const Plan &plan) const;
  // kernels/SYMBOL.loops.txt, .cu and .ptx
  void kernels(const std::vector<CompiledKernel> &kernels) const;

 private:
  const CompileOptions &options_;
  const std::filesystem::path &folder_;
  int passes_ = 0;
};

}  // namespace frit
