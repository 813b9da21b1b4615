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

void check_ops(const File &file, const CustomOps &custom) {
  if (file.opset > newest_opset) {
    fail("the model uses opset {}, and the newest that Frit knows is {}", file.opset, newest_opset);
  }
  std::set<std::string> missing;
  for (const Node &node : file.nodes) {
    if (custom.contains(node.op)) {
      continue;
    }
    const auto found = importers().find(node.op);
    if (found == importers().end()) {
      missing.insert(node.op);
    } else if (file.opset < found->second.since) {
      missing.insert(fmt::format("{} at opset {} (it is known from {} on)", node.op, file.opset,
                                 found->second.since));
    }
  }
  if (!missing.empty()) {
    const bool has_domain = std::ranges::any_of(
        missing, [](const std::string &op) { return op.find('.') != std::string::npos; });
    fail("the model uses ONNX ops that Frit does not have: {}{}", fmt::join(missing, ", "),
         has_domain ? "; a layer from --plugin can supply one" : "");
  }
}

std::set<std::string> open_dims(const File &file) {
  std::set<std::string> open;
  for (const Input &input : file.inputs) {
    for (const auto &extent : input.extents) {
      if (const auto *name = std::get_if<std::string>(&extent)) {
        open.insert(*name);
      }
    }
  }
  return open;
}

void refuse_unknown_dims(const File &file, const std::map<std::string, Range> &dims) {
  const std::set<std::string> open = open_dims(file);
  for (const auto &[name, range] : dims) {
    if (!open.contains(name)) {
      fail("the model has no dimension '{}'; {}", name,
           open.empty() ? "its shapes are all fixed"
                        : fmt::format("it has '{}'", fmt::join(open, "', '")));
    }
  }
}

void require_dims(const File &file, const std::map<std::string, Range> &dims) {
  std::set<std::string> open = open_dims(file);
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

Results run_importer(const Node &node, Call &call) {
  const Importer &importer = importers().at(node.op);
  if (node.inputs.size() > importer.max_inputs) {
    fail("it has {} inputs, but takes at most {}", node.inputs.size(), importer.max_inputs);
  }
  Results results = importer.import(call);
  call.refuse_unread_attributes();
  return results;
}

struct ParameterText {
  std::string operator()(const Unsupported &attribute) const { fail("{}", attribute.reason); }
  std::string operator()(const Tensor & /*tensor*/) const {
    fail("a tensor cannot be a layer's parameter; make it an input");
  }
  template <typename Number>
  std::string operator()(const std::vector<Number> &list) const {
    return fmt::format("{}", fmt::join(list, ","));
  }
  template <typename Scalar>
  std::string operator()(const Scalar &scalar) const {
    return fmt::format("{}", scalar);
  }
};

Results run_custom_op(const Node &node, const Call &call, const CustomOp &op) {
  std::vector<Array> inputs;
  while (inputs.size() < node.inputs.size()) {
    inputs.push_back(call.input(inputs.size()));
  }
  CustomParameters parameters;
  for (const auto &[name, attribute] : node.attributes) {
    parameters[name] = std::visit(ParameterText(), attribute);
  }
  return op(inputs, parameters);
}

void define_outputs(const Node &node, Scope &scope, const CustomOps &custom) {
  if (node.outputs.empty()) {
    fail("it has no output");
  }
  Call call(node, scope);
  const Results results = custom.contains(node.op) ? run_custom_op(node, call, custom.at(node.op))
                                                   : run_importer(node, call);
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

void import_node(const Node &node, Scope &scope, const CustomOps &custom) {
  const bool goes_by_output = node.name.empty() && !node.outputs.empty();
  scope.builder().layer(goes_by_output ? node.outputs.front() : node.name, [&] {
    try {
      define_outputs(node, scope, custom);
    } catch (const Error &error) {
      const std::string_view reason = error.what();
      fail("{}{}", reason.starts_with(node.op + ": ") ? "" : node.op + ": ", reason);
    }
  });
}

ImportedPorts import_file(const File &file, const std::map<std::string, Range> &dims,
                          const CustomOps &custom, Builder &builder) {
  require_dims(file, dims);
  ImportedPorts ports{.dims = open_dims(file)};
  Scope scope(file, builder);
  for (const Input &input : file.inputs) {
    const Array array = builder.input(input.name, input.type, shape_of(input, dims, builder));
    scope.define(input.name, array);
    ports.arrays.emplace(input.name, array);
  }
  for (const Node &node : file.nodes) {
    import_node(node, scope, custom);
  }
  for (const std::string &name : file.outputs) {
    ports.arrays.insert_or_assign(name, scope.value_of(name));
  }
  return ports;
}

}  // namespace
}  // namespace onnx

ImportedModel import_onnx(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims, const CustomOps &custom) {
  const onnx::File contents = onnx::read_file(file);
  onnx::check_ops(contents, custom);
  onnx::refuse_unknown_dims(contents, dims);
  Builder builder;
  const ImportedPorts ports = onnx::import_file(contents, dims, custom, builder);
  for (const std::string &name : contents.outputs) {
    builder.output(name, ports.arrays.at(name));
  }
  return {builder.finish(), static_cast<int>(contents.nodes.size())};
}

ImportedPorts import_onnx_into(Builder &builder, const std::filesystem::path &file,
                               const std::map<std::string, Range> &dims, const CustomOps &custom) {
  const onnx::File contents = onnx::read_file(file);
  onnx::check_ops(contents, custom);
  return onnx::import_file(contents, dims, custom, builder);
}

}  // namespace frit
