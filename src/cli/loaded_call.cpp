#include "cli/loaded_call.h"

#include <algorithm>
#include <utility>

#include "artifact/folder.h"
#include "formats/npy.h"
#include "formats/runtime_type.h"
#include "ir/error.h"

namespace frit::cli {
namespace {

template <typename Named>
std::string names_of(const std::vector<Named> &items) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), &Named::name);
  return listed(names);
}

std::shared_ptr<host::LoadedModel> load(const std::filesystem::path &folder,
                                        const Description &artifact) {
  const std::filesystem::path weights = folder / ArtifactFiles::weights;
  if (artifact.weight_count > 0 && !std::filesystem::exists(weights)) {
    fail("{} has no weights; put them in {}", folder.string(), weights.string());
  }
  return std::make_shared<host::LoadedModel>(
      folder / ArtifactFiles(artifact.name).shared_library, artifact.name,
      artifact.target.backend == Backend::cuda,
      frit_weights{.size = sizeof(frit_weights),
                   .path = artifact.weight_count > 0 ? weights.c_str() : nullptr});
}

}  // namespace

uint32_t choose_entry(const Description &artifact, const CallOptions &options) {
  for (uint32_t index = 0; index < artifact.entries.size(); ++index) {
    if (options.entry.empty() || artifact.entries[index].name == options.entry) {
      return index;
    }
  }
  fail("there is no entry '{}'; the model has: {}", options.entry, names_of(artifact.entries));
}

Tensors read_inputs(const Description::Entry &entry, const CallOptions &options) {
  Tensors inputs;
  for (const auto &[name, file] : options.inputs) {
    if (std::ranges::count(entry.inputs, name, &Port::name) == 0) {
      fail("there is no input '{}'; the model takes: {}", name, names_of(entry.inputs));
    }
    inputs[name] = read_npy(file);
  }
  return inputs;
}

LoadedCall::LoadedCall(const std::filesystem::path &folder, const Description &artifact,
                       uint32_t entry, const Tensors &inputs)
    : session_(load(folder, artifact)), entry_(entry) {
  for (const Port &port : artifact.entries[entry].inputs) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) {
      fail("input '{0}' ({1}{2}) is missing; give it with --input {0}=FILE.npy", port.name,
           name_of(port.type), text_of(port.shape));
    }
    const Tensor &given = found->second;
    frit_tensor &input =
        inputs_.emplace_back(describe(given.extents(), runtime_type(given.type()).code));
    input.capacity = given.bytes().size();
    allocate(input);
    session_.memory().upload(input.data, given.bytes().data(), input.capacity);
  }

  for (const Port &port : artifact.entries[entry].outputs) {
    outputs_.push_back(describe(std::vector<int64_t>(port.shape.size()), 0));
  }
  session_.infer_shapes({entry_, inputs_, outputs_});
  for (frit_tensor &output : outputs_) {
    allocate(output);
    session_.memory().fill(output.data, host::poison, output.capacity, nullptr);
  }
}

frit_tensor LoadedCall::describe(std::vector<int64_t> extents, int32_t type) {
  std::vector<int64_t> &shape = shapes_.emplace_back(std::move(extents));
  return {.shape = shape.data(), .rank = static_cast<int32_t>(shape.size()), .type = type};
}

void LoadedCall::allocate(frit_tensor &tensor) {
  tensor.data = blocks_.emplace_back(session_.memory().allocate(tensor.capacity)).get();
}

void LoadedCall::run() {
  session_.run({entry_, inputs_, outputs_});
  session_.wait();
}

Tensor LoadedCall::output(size_t index) const {
  const frit_tensor &output = outputs_[index];
  std::vector<std::byte> bytes(output.capacity);
  session_.memory().download(bytes.data(), output.data, bytes.size());
  return {element_type(*runtime::find_type(&runtime::Type::code, output.type)),
          {output.shape, output.shape + output.rank},
          std::move(bytes)};
}

}  // namespace frit::cli
