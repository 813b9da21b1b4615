#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "artifact/folder.h"
#include "planner/plan.h"

namespace frit::cli {

// What an artifact's plan.json says, in the compiler's own types.
struct Description {
  struct Kernel {
    std::string symbol;
    Launch launch;  // with its kind, ops, layers, boundaries and verdict alone
  };

  struct Entry {
    std::string name;
    std::map<std::string, Range> dims;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Kernel> kernels;
  };

  ArtifactFolder folder;
  std::string name;
  Target target;
  int source_ops = 0;
  std::optional<int64_t> arena_bytes;
  int64_t prepared_bytes = 0;
  int64_t state_bytes = 0;
  std::vector<Port> weights;
  std::vector<Entry> entries;
  // The text of each kernel of every architecture, by symbol. An artifact of 0.1 has none.
  std::map<std::string, std::string> graphs;
  // Of the first architecture's kernels, by symbol. An older artifact has none.
  std::map<std::string, std::string> cache_keys;
};

// Throws an Error unless `folder` is an artifact.
Description describe_artifact(const std::filesystem::path &folder);

// "a, b, c"
std::string listed(const std::vector<std::string> &names);
// "512 bytes", "598 kB", "12.3 MB"
std::string size_text(int64_t bytes);
// "1 kernel", "2 kernels"
std::string counted(size_t count, const std::string &noun);

}  // namespace frit::cli
