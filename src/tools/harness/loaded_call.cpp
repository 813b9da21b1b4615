#include "harness/loaded_call.h"

#include <algorithm>
#include <utility>

#include "artifact/folder.h"
#include "ir/error.h"
#include "ir/lfs_pointer.h"
#include "ir/text.h"

namespace frit::tools {
namespace {

host::Library library_of(const Description &artifact) {
  const auto file = artifact.folder.file(ArtifactFiles(artifact.name).shared_library);
  refuse_lfs_pointer(file);
  host::Library library(file, artifact.name);
  artifact.folder.check_current();
  return library;
}

}  // namespace

frit_tensor borrowed(const Tensor &tensor) {
  return {.data = const_cast<std::byte *>(tensor.bytes().data()),
          .capacity = tensor.bytes().size(),
          .shape = const_cast<int64_t *>(tensor.extents().data()),
          .rank = static_cast<int32_t>(tensor.extents().size()),
          .type = info_of(tensor.type()).code};
}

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
  std::vector<frit_tensor> tensors;
  for (const Port &port : artifact.weights) {
    if (!weights.contains(port.name)) {
      fail("the artifact needs a weight '{}', and the model has none", port.name);
    }
    tensors.push_back(borrowed(weights.at(port.name)));
  }
  return std::make_shared<host::LoadedModel>(
      library_of(artifact), artifact.target.backend == Backend::cuda,
      frit_weight_tensors{.size = sizeof(frit_weight_tensors),
                          .tensors = tensors.data(),
                          .count = static_cast<uint32_t>(tensors.size())});
}

std::string call_text(const Description &artifact, const Description::Entry &entry,
                      const Tensors &inputs, const std::string &notes) {
  std::string text =
      fmt::format("{}, entry {}: {} for {}{}\n", artifact.name, entry.name,
                  counted(entry.kernels.size(), "kernel"), target_text(artifact), notes);
  for (const auto &[name, input] : inputs) {
    text += fmt::format("  {}: {}\n", name, type_text(input));
  }
  return text;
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

LoadedCall::LoadedCall(std::shared_ptr<host::LoadedModel> model, const Description::Entry &entry,
                       const Tensors &inputs, int threads)
    : session_(std::move(model)), entry_(entry.index), threads_{threads} {
  for (const Port &port : entry.inputs) {
    const auto found = inputs.find(port.name);
    if (found == inputs.end()) {
      fail("input '{0}' ({1}{2}) is missing; give it with --input {0}=FILE.npy", port.name,
           name_of(port.type), text_of(port.shape));
    }
    const Tensor &given = found->second;
    frit_tensor &input =
        inputs_.emplace_back(describe(given.extents(), info_of(given.type()).code));
    input.capacity = given.bytes().size();
    allocate(input);
    session_.memory().upload(input.data, given.bytes().data(), input.capacity);
  }

  for (const Port &port : entry.outputs) {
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

void LoadedCall::do_without_other_ranks(const Description::Collective &any) {
  const auto start = [](void *user, const frit_collective *own, void *stream, frit_error *) -> int {
    const auto &call = *static_cast<const LoadedCall *>(user);
    const size_t whole = own->elements * bytes_of(type_with(&TypeInfo::code, own->type).value());
    const size_t bytes = own->operation == FRIT_REDUCE_SCATTER ? whole / call.ranks_ : whole;
    const int copies = own->operation == FRIT_ALL_GATHER ? call.ranks_ : 1;
    for (int copy = 0; copy < copies && own->input != own->output; ++copy) {
      call.session_.memory().copy(static_cast<std::byte *>(own->output) + copy * bytes, own->input,
                                  bytes, stream);
    }
    return FRIT_OK;
  };
  transport_ = {this, start, [](void *, void *, frit_error *) -> int { return FRIT_OK; }};
  ranks_ = any.ranks;
  session_.connect(any.rank, any.ranks, &transport_, /*ranks_agree=*/true);
}

void LoadedCall::run() {
  session_.run({entry_, inputs_, outputs_, nullptr, threads_});
  session_.wait();
}

host::Probe LoadedCall::probe() {
  session_.reset();
  return {session_, {entry_, inputs_, outputs_}};
}

Tensor LoadedCall::output(size_t index) const {
  const frit_tensor &output = outputs_[index];
  return download_tensor(session_.memory(), output.data,
                         type_with(&TypeInfo::code, output.type).value(),
                         {output.shape, output.shape + output.rank});
}

}  // namespace frit::tools
