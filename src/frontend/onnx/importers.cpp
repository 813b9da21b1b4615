#include "frontend/onnx/importers.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

namespace frit::onnx {
namespace {

// Goes through the bodies that the model's graph reaches, each once.
class MissingOps {
 public:
  MissingOps(const File &file, const CustomOps &custom) : file_(file), custom_(custom) {
    reach(file.graph, file.opset);
    while (!pending_.empty()) {
      const auto [body, opset] = pending_.back();
      pending_.pop_back();
      for (const Node &node : body->nodes) {
        check(node, opset);
      }
    }
  }

  const std::set<std::string> &names() const { return names_; }

 private:
  void reach(const Body &body, int64_t opset) {
    if (opset > newest_opset) {
      fail("the model uses opset {}, and the newest that Frit knows is {}", opset, newest_opset);
    }
    if (reached_.insert(&body).second) {
      pending_.emplace_back(&body, opset);
    }
  }

  void check(const Node &node, int64_t opset) {
    if (custom_.contains(node.op)) {
      return;
    }
    for (const auto &[name, attribute] : node.attributes) {
      if (const auto *graph = std::get_if<Subgraph>(&attribute)) {
        reach(**graph, opset);
      }
    }
    if (const Function *function = function_of(node.op, opset, file_)) {
      reach(function->body, function->opset);
      return;
    }
    const Importer *importer = importer_of(node.op);
    if (importer == nullptr && standard_definitions(node.op).empty()) {
      names_.insert(node.op);
      return;
    }
    const int64_t since =
        importer != nullptr ? importer->since : standard_definitions(node.op).begin()->first;
    if (opset < since) {
      names_.insert(fmt::format("{} at opset {} (it is known from {} on)", node.op, opset, since));
    }
  }

  const File &file_;
  const CustomOps &custom_;
  std::set<const Body *> reached_;
  std::vector<std::pair<const Body *, int64_t>> pending_;
  std::set<std::string> names_;
};

}  // namespace

const Importer *importer_of(std::string_view op) {
  static const auto table = [] {
    std::map<std::string_view, Importer> rows;
    for (const Importers &family : {activation_importers(),   attention_importers(),
                                    control_flow_importers(), decoder_importers(),
                                    detection_importers(),    einsum_importers(),
                                    elementwise_importers(),  fused_importers(),
                                    gemm_importers(),         indexing_importers(),
                                    loss_importers(),         norm_importers(),
                                    quantization_importers(), random_importers(),
                                    recurrent_importers(),    runtime_quantization_importers(),
                                    reduction_importers(),    sampling_importers(),
                                    signal_importers(),       source_importers(),
                                    view_importers(),         window_importers()}) {
      for (const Importer &importer : family) {
        rows.emplace(importer.op, importer);
      }
    }
    return rows;
  }();
  const auto found = table.find(op);
  return found != table.end() ? &found->second : nullptr;
}

const Function *function_of(const std::string &op, int64_t opset, const File &file) {
  if (const auto own = file.functions.find(op); own != file.functions.end()) {
    return &own->second;
  }
  if (importer_of(op) != nullptr) {
    return nullptr;
  }
  const std::map<int64_t, Function> &definitions = standard_definitions(op);
  const auto later = definitions.upper_bound(opset);
  return later != definitions.begin() ? &std::prev(later)->second : nullptr;
}

void check_ops(const File &file, const CustomOps &custom) {
  const std::set<std::string> missing = MissingOps(file, custom).names();
  if (!missing.empty()) {
    const bool has_domain = std::ranges::any_of(
        missing, [](const std::string &op) { return op.find('.') != std::string::npos; });
    fail("the model uses ONNX ops that Frit does not have: {}{}", fmt::join(missing, ", "),
         has_domain ? "; a layer from --plugin can supply one" : "");
  }
}

}  // namespace frit::onnx
