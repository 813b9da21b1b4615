#include "cli/loaded_call.h"

#include <algorithm>
#include <utility>

#include "artifact/folder.h"
#include "driver/architecture.h"
#include "formats/npy.h"
#include "formats/runtime_type.h"
#include "ir/error.h"
#include "ir/lfs_pointer.h"
#include "ir/text.h"

namespace frit::cli {
namespace {

template <typename Named>
std::string names_of(const std::vector<Named> &items) {
  std::vector<std::string> names(items.size());
  std::ranges::transform(items, names.begin(), &Named::name);
  return listed(names);
}

host::Library library_of(const Description &artifact) {
  const auto file = artifact.folder.file(ArtifactFiles(artifact.name).shared_library);
  refuse_lfs_pointer(file);
  host::Library library(file, artifact.name);
  artifact.folder.check_current();
  return library;
}

}  // namespace

std::shared_ptr<host::LoadedModel> load_artifact(const Description &artifact) {
  const ArtifactFolder &folder = artifact.folder;
  const std::filesystem::path weights = folder.file(ArtifactFiles::weights);
  const bool has_weights = std::filesystem::exists(weights);
  if (!artifact.weights.empty() && !has_weights) {
    folder.check_current();
    fail("{} has no weights; put them in {}", folder.name().string(), weights.string());
  }
  auto model = std::make_shared<host::LoadedModel>(
      library_of(artifact), artifact.target.backend == Backend::cuda,
      frit_weights{.size = sizeof(frit_weights), .path = has_weights ? weights.c_str() : nullptr});
  folder.check_current();
  return model;
}

std::shared_ptr<host::LoadedModel> load_artifact(const Description &artifact,
                                                 const Tensors &weights) {
  host::Library library = library_of(artifact);
  if (!library.takes_tensors()) {
    return load_artifact(artifact);
  }
  std::vector<frit_tensor> tensors;
  for (const Port &port : artifact.weights) {
    if (!weights.contains(port.name)) {
      fail("the artifact needs a weight '{}', and the model has none", port.name);
    }
    const Tensor &weight = weights.at(port.name);
    tensors.push_back({.data = const_cast<std::byte *>(weight.bytes().data()),
                       .capacity = weight.bytes().size(),
                       .shape = const_cast<int64_t *>(weight.extents().data()),
                       .rank = static_cast<int32_t>(weight.extents().size()),
                       .type = runtime_type(weight.type()).code});
  }
  return std::make_shared<host::LoadedModel>(
      std::move(library), artifact.target.backend == Backend::cuda,
      frit_weight_tensors{.size = sizeof(frit_weight_tensors),
                          .tensors = tensors.data(),
                          .count = static_cast<uint32_t>(tensors.size())});
}

void print_call(const Description &artifact, const Description::Entry &entry, const Tensors &inputs,
                bool has_made_up_weights) {
  fmt::print("{}, entry {}: {} for {} {} in {}{}\n", artifact.name, entry.name,
             counted(entry.kernels.size(), "kernel"), name_of(artifact.target),
             architectures_text(artifact.target), name_of(artifact.target.precision),
             has_made_up_weights ? ", with made-up weights" : "");
  for (const auto &[name, input] : inputs) {
    fmt::print("  {}: {}{}\n", name, name_of(input.type()),
               text_of(Shape(input.extents().begin(), input.extents().end())));
  }
}

Tensor download_tensor(const runtime::Memory &memory, const void *data, ElementType type,
                       const std::vector<int64_t> &extents) {
  const int64_t count = element_count(Shape(extents.begin(), extents.end())).evaluate({});
  std::vector<std::byte> bytes(count * bytes_of(type));
  memory.download(bytes.data(), data, bytes.size());
  return {type, extents, std::move(bytes)};
}

DescribedLaunch describe_launch(const Description &artifact, const Description::Entry &entry,
                                const host::Probe::Launch &launch) {
  const auto text = artifact.graphs.find(launch.symbol);
  if (text == artifact.graphs.end()) {
    fail("plan.json does not describe the library's kernel {}", launch.symbol);
  }
  DescribedLaunch described{.graph = parse_graph(text->second)};
  for (const auto &[name, range] : described.graph.symbols()) {
    described.dims.emplace(name, launch.dimensions.at(described.dims.size()));
  }
  // plan.json lists the launches of the first architecture, and another's may differ.
  const auto &kernels = entry.kernels;
  const auto listed =
      launch.position < kernels.size() && kernels[launch.position].symbol == launch.symbol
          ? kernels.begin() + launch.position
          : std::ranges::find(kernels, launch.symbol, &Description::Kernel::symbol);
  if (listed != kernels.end()) {
    described.layers = listed->launch.layers;
  }
  return described;
}

uint32_t choose_entry(const Description &artifact, const CallOptions &options) {
  for (uint32_t index = 0; index < artifact.entries.size(); ++index) {
    if (options.entry.empty() || artifact.entries[index].name == options.entry) {
      return index;
    }
  }
  fail("there is no entry '{}'; the model has: {}", options.entry, names_of(artifact.entries));
}

void check_input_name(const Description::Entry &entry, const std::string &name) {
  if (std::ranges::count(entry.inputs, name, &Port::name) == 0) {
    fail("there is no input '{}'; the model takes: {}", name, names_of(entry.inputs));
  }
}

Tensors read_inputs(const Description::Entry &entry, const CallOptions &options) {
  Tensors inputs;
  for (const auto &[name, file] : options.inputs) {
    check_input_name(entry, name);
    inputs[name] = read_npy(file);
  }
  return inputs;
}

LoadedCall::LoadedCall(std::shared_ptr<host::LoadedModel> model, const Description &artifact,
                       uint32_t entry, const Tensors &inputs)
    : session_(std::move(model)), entry_(entry) {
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

host::Probe LoadedCall::probe() {
  session_.reset();
  return {session_, {entry_, inputs_, outputs_}};
}

Tensor LoadedCall::output(size_t index) const {
  const frit_tensor &output = outputs_[index];
  return download_tensor(session_.memory(), output.data,
                         element_type(*runtime::find_type(&runtime::Type::code, output.type)),
                         {output.shape, output.shape + output.rank});
}

}  // namespace frit::cli
