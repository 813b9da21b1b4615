#include "codegen/user/requests.h"

#include "codegen/user/classify.h"
#include "codegen/user/evaluate.h"
#include "formats/safetensors.h"
#include "frontend/onnx.h"
#include "ir/text.h"
#include "plugins/generator.h"
#include "system/files.h"

namespace frit {
namespace {

std::filesystem::path tensors_beside(std::filesystem::path text) {
  return text.replace_extension(".safetensors");
}

}  // namespace

void describe_model(const SourceRequest &request, const std::filesystem::path &text) {
  const Model model = request.onnx.empty()
                          ? run_generator(request.dims, user_layers())
                          : import_onnx(request.onnx, request.dims, user_layers()).model;
  write_file(text, text_of(model));
  if (request.with_weights && !model.weights.empty()) {
    write_safetensors(tensors_beside(text), model.weights);
  }
}

void evaluate_layer_file(const std::filesystem::path &text, const std::filesystem::path &result) {
  const std::map<std::string, Tensor> named = read_safetensors(tensors_beside(text));
  std::vector<Tensor> operands;
  while (operands.size() < named.size()) {
    operands.push_back(named.at(std::to_string(operands.size())));
  }
  write_safetensors(result,
                    {{"result", evaluate_user_layer(parse_graph(read_file(text)), operands)}});
}

}  // namespace frit
