#pragma once

#include <filesystem>
#include <functional>
#include <map>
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
  void plan(const Plan &plan, const Target &target);
  // kernels/SYMBOL.loops.txt, and what was printed or compiled from it
  void kernels(const std::vector<CompiledKernel> &kernels, const Target &target);

 private:
  // Those files of an architecture after the first go in a folder of its name.
  std::filesystem::path folder_for(const Target &target) const;
  // Paths are relative to the dump's folder. None of these touches a file of the user's.
  void put(const std::filesystem::path &file,
           const std::function<void(const std::filesystem::path &)> &write);
  void put(const std::filesystem::path &file, std::string_view text);
  void remove_if(const std::function<bool(const std::filesystem::path &)> &is_stale);
  void list_files() const;

  const CompileOptions &options_;
  const std::filesystem::path &folder_;
  std::string first_architecture_;
  int passes_ = 0;
  // The fingerprint of each file there that a dump wrote.
  std::map<std::filesystem::path, std::string> written_;
};

}  // namespace frit
