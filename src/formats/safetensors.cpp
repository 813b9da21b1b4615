#include "formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "runtime/support/checkpoint.h"
#include "runtime/support/failure.h"
#include "runtime/support/memory.h"
#include "system/files.h"

namespace frit {
namespace {

using NamedTensor = std::map<std::string, Tensor>::value_type;

// The format allows no gaps. In this order, each tensor is as well aligned as its size allows.
std::vector<const NamedTensor *> roundest_first(const std::map<std::string, Tensor> &tensors) {
  std::vector<const NamedTensor *> order;
  order.reserve(tensors.size());
  for (const NamedTensor &tensor : tensors) {
    order.push_back(&tensor);
  }
  std::ranges::sort(order, std::greater(), [](const NamedTensor *tensor) {
    const size_t roundness = std::gcd(tensor->second.bytes().size(), runtime::block_alignment);
    return std::pair(roundness, std::string_view(tensor->first));
  });
  return order;
}

}  // namespace

std::map<std::string, Tensor> read_safetensors(const std::filesystem::path &path) {
  try {
    runtime::Checkpoint checkpoint;
    checkpoint.add_path(path);
    std::map<std::string, Tensor> tensors;
    for (const auto &[name, stored] : checkpoint.tensors()) {
      if (stored.type) {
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
  using Json = nlohmann::json;
  Json index = Json::object();
  std::vector<std::string_view> data;
  size_t offset = 0;
  for (const NamedTensor *named : roundest_first(tensors)) {
    const auto &[name, tensor] = *named;
    index[name] = {{"dtype", info_of(tensor.type()).safetensors_name},
                   {"shape", tensor.extents()},
                   {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    data.push_back(as_text(tensor.bytes()));
    offset += tensor.bytes().size();
  }

  std::string header = index.dump(-1, ' ', false, Json::error_handler_t::replace);
  const uint64_t header_bytes =
      runtime::round_up(sizeof(uint64_t) + header.size(), runtime::block_alignment) -
      sizeof(uint64_t);
  header.resize(header_bytes, ' ');
  data.insert(data.begin(), {as_text(std::as_bytes(std::span(&header_bytes, 1))), header});
  write_parts(path, data);
}

}  // namespace frit
