#include "formats/safetensors.h"

#include <utility>
#include <vector>

#include "host/safetensors_header.h"
#include "ir/error.h"
#include "runtime/support/checkpoint.h"
#include "runtime/support/failure.h"
#include "system/files.h"

namespace frit {
namespace {

std::map<std::string, Tensor> read_wanted(const std::filesystem::path &path,
                                          const std::string *only) {
  try {
    runtime::Checkpoint checkpoint;
    checkpoint.add_path(path);
    std::map<std::string, Tensor> tensors;
    for (const auto &[name, stored] : checkpoint.tensors()) {
      if (stored.type && (only == nullptr || name == *only)) {
        std::vector<std::byte> bytes(stored.bytes);
        stored.source->read(stored.offset, bytes.data(), bytes.size());
        tensors[name] = Tensor(*stored.type, stored.extents, std::move(bytes));
      }
    }
    checkpoint.check_unchanged();
    return tensors;
  } catch (const runtime::Failure &failure) {
    throw Error(failure.what());
  }
}

}  // namespace

std::map<std::string, Tensor> read_safetensors(const std::filesystem::path &path) {
  return read_wanted(path, nullptr);
}

std::optional<Tensor> read_safetensor(const std::filesystem::path &path, const std::string &name) {
  const std::map<std::string, Tensor> found = read_wanted(path, &name);
  return found.empty() ? std::nullopt : std::optional(found.begin()->second);
}

void widen_weights(Model &model) {
  for (const Entry &entry : model.entries) {
    for (Value value = 0; value < entry.graph.size(); ++value) {
      const Node &node = entry.graph[value];
      const bool is_stored = node.op == Op::weight || node.op == Op::state;
      if (!is_stored || !model.weights.contains(node.text("name"))) {
        continue;
      }
      Tensor &weight = model.weights.at(node.text("name"));
      const runtime::ByteSource source(weight.bytes(), "");
      const runtime::StoredTensor stored{.type = weight.type(), .source = &source};
      if (weight.type() != node.type && stored.converts_to(node.type)) {
        std::vector<std::byte> bytes(weight.size() * bytes_of(node.type));
        stored.read(node.type, 0, weight.size(), bytes.data());
        weight = Tensor(node.type, weight.extents(), std::move(bytes));
      }
    }
  }
}

void write_safetensors(const std::filesystem::path &path,
                       const std::map<std::string, Tensor> &tensors) {
  std::vector<host::SafetensorsEntry> entries;
  entries.reserve(tensors.size());
  for (const auto &[name, tensor] : tensors) {
    entries.push_back({name, tensor.type(), tensor.extents(), tensor.bytes().size()});
  }
  const std::string header = host::safetensors_header(entries);
  std::vector<std::string_view> data = {header};
  for (const host::SafetensorsEntry &entry : entries) {
    data.push_back(as_text(tensors.at(entry.name).bytes()));
  }
  write_parts(path, data);
}

}  // namespace frit
