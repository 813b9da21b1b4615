#include <fmt/format.h>

#include <set>

#include "frontend/onnx.h"
#include "frontend/onnx/derived_dims.h"
#include "frontend/onnx/importers.h"
#include "frontend/onnx/nodes.h"

namespace frit {
namespace onnx {
namespace {

using Ranges = std::map<std::string, Range>;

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

void refuse_unknown_dims(const File &file, const Ranges &dims) {
  const std::set<std::string> open = open_dims(file);
  for (const auto &[name, range] : dims) {
    if (!open.contains(name)) {
      fail("the model has no dimension '{}'; {}", name,
           open.empty() ? "its shapes are all fixed"
                        : fmt::format("it has '{}'", fmt::join(open, "', '")));
    }
  }
}

std::map<std::string, Array> import_graph(const File &file, const NamedDims &dims,
                                          const CustomOps &custom, Builder &builder) {
  Translation translation{file, custom, builder};
  Scope scope(translation);
  std::map<std::string, Array> ports;
  for (const Input &input : file.inputs) {
    Shape shape;
    for (const auto &extent : input.extents) {
      const auto *name = std::get_if<std::string>(&extent);
      shape.push_back(name != nullptr ? dims.at(*name) : std::get<int64_t>(extent));
    }
    const Array array = builder.input(input.name, input.type, shape);
    scope.define(input.name, array);
    ports.emplace(input.name, array);
  }
  const std::vector<Array> outputs = import_body(scope);
  for (size_t index = 0; index < outputs.size(); ++index) {
    ports.insert_or_assign(file.graph.outputs[index], outputs[index]);
  }
  return ports;
}

ImportedPorts import_file(const File &file, const Ranges &ranges, const CustomOps &custom,
                          Builder &builder) {
  ImportedPorts ports;
  NamedDims dims;
  std::set<std::string> missing;
  for (const std::string &name : open_dims(file)) {
    if (ranges.contains(name)) {
      dims.emplace(name, builder.dim(name, ranges.at(name)));
      ports.dims.insert(name);
    } else {
      missing.insert(name);
    }
  }
  const auto import = [&](const NamedDims &sizes, Builder &into) {
    return import_graph(file, sizes, custom, into);
  };
  ports.arrays = import(with_derived_dims(file, dims, missing, import), builder);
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
  for (const std::string &name : contents.graph.outputs) {
    builder.output(name, ports.arrays.at(name));
  }
  return {builder.finish(), static_cast<int>(contents.graph.nodes.size())};
}

ImportedPorts import_onnx_into(Builder &builder, const std::filesystem::path &file,
                               const std::map<std::string, Range> &dims, const CustomOps &custom) {
  const onnx::File contents = onnx::read_file(file);
  onnx::check_ops(contents, custom);
  return onnx::import_file(contents, dims, custom, builder);
}

}  // namespace frit
