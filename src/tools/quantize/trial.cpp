#include "quantize/trial.h"

#include "harness/loaded_call.h"
#include "ir/error.h"
#include "runtime/support/failure.h"

namespace frit::tools {
namespace {

Description compiled(CompileOptions options, const ImportedModel &source, Precision precision) {
  return describe_model({.model = std::move(options.model),
                         .source = std::make_shared<ImportedModel>(source),
                         .target = {.architectures = {}, .precision = precision},
                         .states = std::move(options.states),
                         .with_weights = false,
                         .plugins = std::move(options.plugins)});
}

}  // namespace

Trial::Trial(CompileOptions options, const ImportedModel &source, Precision precision)
    : artifact_(compiled(std::move(options), source, precision)),
      session_(load_artifact(artifact_, source.model.weights)) {}

Tensors Trial::run(const Sample &sample, const Tensors &others) {
  const Description::Entry &entry = artifact_.entries.at(sample.entry);
  std::vector<frit_tensor> inputs;
  for (const Port &port : entry.inputs) {
    inputs.push_back(
        borrowed((sample.inputs.contains(port.name) ? sample.inputs : others).at(port.name)));
  }
  std::vector<std::vector<int64_t>> shapes;
  std::vector<frit_tensor> outputs;
  for (const Port &port : entry.outputs) {
    outputs.push_back({.shape = shapes.emplace_back(port.shape.size()).data(),
                       .rank = static_cast<int32_t>(port.shape.size())});
  }
  std::vector<std::vector<std::byte>> data;
  try {
    session_.reset();
    session_.seed(0);
    session_.infer_shapes({entry.index, inputs, outputs});
    for (frit_tensor &output : outputs) {
      output.data = data.emplace_back(output.capacity).data();
    }
    session_.run({entry.index, inputs, outputs});
  } catch (const runtime::Failure &failure) {
    fail("{}: {}", sample.file, failure.what());
  }
  Tensors results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    data[index].resize(host::bytes_in(outputs[index]));
    results[entry.outputs[index].name] = {entry.outputs[index].type, shapes[index],
                                          std::move(data[index])};
  }
  return results;
}

}  // namespace frit::tools
