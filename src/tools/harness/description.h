#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "artifact/folder.h"
#include "driver/compile.h"
#include "planner/plan.h"
#include "system/temporary_folder.h"

namespace frit::tools {

// What an artifact's plan.json says, in the compiler's own types.
struct Description {
  struct Kernel {
    std::string symbol;
    Launch launch;      // with its kind, ops, layers, boundaries and verdict alone
    int64_t tasks = 0;  // on a CPU, if the plan says
  };

  // It runs beside the kernels from `start` up to `wait`.
  struct Collective {
    std::string what;
    size_t start = 0;
    size_t wait = 0;
    double microseconds = 0;  // as predicted
    int rank = 0;
    int ranks = 0;
  };

  struct Entry {
    uint32_t index = 0;
    std::string name;
    std::map<std::string, Range> dims;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Kernel> kernels;
    std::map<std::string, Range> data_dims;  // which a call binds
    std::vector<Collective> collectives;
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
  std::map<std::string, std::string> graphs;      // of every architecture's kernels, by symbol
  std::map<std::string, std::string> cache_keys;  // of the first architecture's
  // The options with which the model was read, if plan.json has them.
  std::map<std::string, Range> source_dims;
  std::map<std::string, std::string> source_states;
  // Of a model that Frit has quantised.
  struct QuantizedLayer {
    std::string name;
    std::string types;
    std::optional<double> error;  // that it alone adds, if a budget had that measured
  };
  std::string precision;     // as it was asked for
  std::string quantization;  // a sentence
  std::vector<QuantizedLayer> quantized_layers;
  std::shared_ptr<TemporaryFolder> workspace;  // holds `folder`, if that is temporary

  // An empty name is the first's.
  const Entry &entry_named(const std::string &wanted) const;
};

// Throws an Error unless `folder` is an artifact.
Description describe_artifact(const std::filesystem::path &folder);
// Compiles the model into a folder that lasts as long as the result.
Description describe_model(CompileOptions options);

// The size of a dimension that nothing sets, which is that at which the planner takes its costs.
int64_t usual_size(const Range &range);
// For each dimension, the size in its range that is nearest to the one wanted, or else its usual
// one.
SymbolValues sizes_within(const std::map<std::string, Range> &dims, const SymbolValues &wanted);
// Throws an Error unless each size is that of one of the dimensions, and within its range.
void check_sizes(const SymbolValues &sizes, const std::map<std::string, Range> &dims);
// Of ports with static shapes.
int64_t bytes_in(const std::vector<Port> &ports);

// "cpu avx2 in f32"
std::string target_text(const Description &artifact);
// "f32[2, 8]"
std::string type_text(const Tensor &tensor);
// "a, b, c"
std::string listed(const std::vector<std::string> &names);
// "512 bytes", "598 kB", "12.3 MB", "2.47 GB"
std::string size_text(int64_t bytes);
// "1 kernel", "2 kernels"
std::string counted(size_t count, const std::string &noun);

}  // namespace frit::tools
