#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "frontend/data_sizes.h"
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

// Those that are no dimension of an input or an output, nor a size that the builder has made.
void refuse_unknown_dims(const File &file, const Ranges &dims, Builder &builder) {
  std::set<std::string> known = open_dims(file);
  for (const auto &[name, stem] : builder.notes().stems) {
    known.insert(stem);
  }
  const auto is_of_output = [&](const std::string &name) {
    const auto has_it = [&](const auto &names) { return std::ranges::count(names, name) > 0; };
    return !builder.notes().stems.empty() && std::ranges::any_of(file.output_dims, has_it);
  };
  for (const auto &[name, range] : dims) {
    if (!known.contains(name) && !is_of_output(name)) {
      const std::set<std::string> open = open_dims(file);
      fail("the model has no dimension '{}'; {}", name,
           open.empty() ? "its inputs' shapes are all fixed"
                        : fmt::format("it has '{}'", fmt::join(open, "', '")));
    }
  }
}

// A range for the name that the file gives an extent bounds it, as one for each size in it would.
Array bounded_output(const File &file, size_t index, Array output, const Ranges &ranges) {
  Builder &builder = output.builder();
  const std::vector<std::string> &names = file.output_dims[index];
  for (int axis = 0; axis < output.rank(); ++axis) {
    const bool is_named = std::ssize(names) == output.rank() && !names[axis].empty() &&
                          !open_dims(file).contains(names[axis]);
    Shape shape = output.shape();
    const Dim extent = shape[axis];
    if (is_named && ranges.contains(names[axis]) && depends_on_data(builder, extent)) {
      shape[axis] = size_from(builder.iota({}, extent), {}, names[axis]);
      output = fitted(output, shape);
    } else if (const auto sizes = unbounded_sizes(builder, extent); !sizes.empty()) {
      fail_on_unbounded(file.graph.outputs[index], output, axis,
                        is_named && extent.atom() != nullptr ? names[axis] : sizes.front());
    }
  }
  return output;
}

// What went wrong may not have, if the sizes that the data decide were known.
[[noreturn]] void fail_with_deciding_inputs(const Error &error, const Graph &graph) {
  const std::string dependence = dependence_of(graph, graph.nodes_of(Op::bind));
  if (dependence.empty() || std::string_view(error.what()).ends_with('"')) {
    throw error;
  }
  fail("{}. A size or a branch of the model {}", error.what(), dependence);
}

MaskLengths import_graph(const File &file, const NamedDims &dims, const CustomOps &custom,
                         Builder &builder, std::map<std::string, Array> &ports) {
  Translation translation{file, custom, builder};
  Scope scope(translation);
  ports.clear();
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
  return translation.mask_lengths;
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
    for (const auto &[name, range] : ranges) {
      into.bound(name, range);
    }
    return import_graph(file, sizes, custom, into, ports.arrays);
  };
  import(with_derived_dims(file, dims, missing, import), builder);
  return ports;
}

}  // namespace
}  // namespace onnx

ImportedModel import_onnx(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims, const CustomOps &custom) {
  const onnx::File contents = onnx::read_file(file);
  onnx::check_ops(contents, custom);
  Builder builder;
  try {
    const ImportedPorts ports = onnx::import_file(contents, dims, custom, builder);
    onnx::refuse_unknown_dims(contents, dims, builder);
    for (size_t index = 0; index < contents.graph.outputs.size(); ++index) {
      const std::string &name = contents.graph.outputs[index];
      builder.output(name, onnx::bounded_output(contents, index, ports.arrays.at(name), dims));
    }
  } catch (const Error &error) {
    if (builder.notes().stems.empty()) {
      onnx::refuse_unknown_dims(contents, dims, builder);
    }
    onnx::fail_with_deciding_inputs(error, builder.graph());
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
