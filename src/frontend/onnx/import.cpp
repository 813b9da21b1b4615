#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "frontend/onnx.h"
#include "frontend/onnx/importers.h"

namespace frit {
namespace onnx {
namespace {

const std::map<std::string_view, Importer> &importers() {
  static const auto table = [] {
    std::map<std::string_view, Importer> rows;
    for (const Importers &family :
         {activation_importers(), attention_importers(), elementwise_importers(),
          indexing_importers(), layer_importers(), reduction_importers(), source_importers(),
          view_importers()}) {
      for (const Importer &importer : family) {
        rows.emplace(importer.op, importer);
      }
    }
    return rows;
  }();
  return table;
}

void check_ops(const File &file) {
  if (file.opset > newest_opset) {
    fail("the model uses opset {}, and the newest that Frit knows is {}", file.opset, newest_opset);
  }
  std::set<std::string> missing;
  for (const Node &node : file.nodes) {
    const auto found = importers().find(node.op);
    if (found == importers().end()) {
      missing.insert(node.op);
    } else if (file.opset < found->second.since) {
      missing.insert(fmt::format("{} at opset {} (it is known from {} on)", node.op, file.opset,
                                 found->second.since));
    }
  }
  if (!missing.empty()) {
    fail("the model uses ONNX ops that Frit does not have: {}", fmt::join(missing, ", "));
  }
}

void check_dims(const File &file, const std::map<std::string, Range> &dims) {
  std::set<std::string> open;
  for (const Input &input : file.inputs) {
    for (const auto &extent : input.extents) {
      if (const auto *name = std::get_if<std::string>(&extent)) {
        open.insert(*name);
      }
    }
  }
  for (const auto &[name, range] : dims) {
    if (!open.contains(name)) {
      fail("the model has no dimension '{}'; {}", name,
           open.empty() ? "its shapes are all fixed"
                        : fmt::format("it has '{}'", fmt::join(open, "', '")));
    }
  }
  std::erase_if(open, [&](const std::string &name) { return dims.contains(name); });
  if (!open.empty()) {
    fail("no range is given for the dimension{} '{}': give one, as in --dim {}=1..32",
         open.size() > 1 ? "s" : "", fmt::join(open, "', '"), *open.begin());
  }
}

Shape shape_of(const Input &input, const std::map<std::string, Range> &dims, Builder &builder) {
  Shape shape;
  for (const auto &extent : input.extents) {
    const auto *name = std::get_if<std::string>(&extent);
    shape.push_back(name != nullptr ? builder.dim(*name, dims.at(*name))
                                    : Dim(std::get<int64_t>(extent)));
  }
  return shape;
}

void run_importer(const Node &node, Scope &scope) {
  const Importer &importer = importers().at(node.op);
  if (node.inputs.size() > importer.max_inputs) {
    fail("it has {} inputs, but takes at most {}", node.inputs.size(), importer.max_inputs);
  }
  if (node.outputs.empty()) {
    fail("it has no output");
  }
  Call call(node, scope);
  const Results results = importer.import(call);
  call.refuse_unread_attributes();
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (!call.wants_output(index)) {
      continue;
    }
    if (index >= results.size()) {
      fail("it has {} outputs, but gives only {}", node.outputs.size(), results.size());
    }
    scope.define(node.outputs[index], results[index]);
  }
}

void import_node(const Node &node, Scope &scope) {
  const bool goes_by_output = node.name.empty() && !node.outputs.empty();
  scope.builder().layer(goes_by_output ? node.outputs.front() : node.name, [&] {
    try {
      run_importer(node, scope);
    } catch (const Error &error) {
      fail("{}: {}", node.op, error.what());
    }
  });
}

Model import_file(const File &file, const std::map<std::string, Range> &dims) {
  check_ops(file);
  check_dims(file, dims);
  Builder builder;
  Scope scope(file, builder);
  for (const Input &input : file.inputs) {
    scope.define(input.name, builder.input(input.name, input.type, shape_of(input, dims, builder)));
  }
  for (const Node &node : file.nodes) {
    import_node(node, scope);
  }
  for (const std::string &name : file.outputs) {
    builder.output(name, scope.value_of(name));
  }
  return builder.finish();
}

}  // namespace
}  // namespace onnx

ImportedModel import_onnx(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims) {
  const onnx::File contents = onnx::read_file(file);
  return {onnx::import_file(contents, dims), static_cast<int>(contents.nodes.size())};
}

}  // namespace frit
