#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "frontend/onnx.h"
#include "frontend/onnx/importers.h"
#include "frontend/onnx/nodes.h"

namespace frit {
namespace onnx {
namespace {

using Extent = decltype(Input::extents)::value_type;
using Ranges = std::map<std::string, Range>;
// Dimensions that are each the sum of two extents.
using Sums = std::map<std::string, std::pair<Extent, Extent>>;

std::set<std::string> open_dims(const File &file) {
  std::set<std::string> open;
  for (const Input &input : file.inputs) {
    for (const Extent &extent : input.extents) {
      if (const auto *name = std::get_if<std::string>(&extent)) {
        open.insert(*name);
      }
    }
  }
  return open;
}

// A decoder's mask is as long as its past and its new tokens together. A file has no way to say so,
// and gives that length a name of its own.
Sums mask_lengths(const File &file, const Ranges &dims) {
  const auto is = [](const Input &input, const char *word) {
    return input.name.find(word) != std::string::npos && input.extents.size() >= 2;
  };
  const auto past =
      std::ranges::find_if(file.inputs, [&](const Input &input) { return is(input, "past"); });
  if (past == file.inputs.end() || file.inputs.front().extents.size() < 2) {
    return {};
  }
  const std::pair terms(past->extents.rbegin()[1], file.inputs.front().extents[1]);
  Sums sums;
  for (const Input &input : file.inputs) {
    if (is(input, "mask") && input.extents.back() != terms.first &&
        input.extents.back() != terms.second) {
      const auto *name = std::get_if<std::string>(&input.extents.back());
      if (name != nullptr && !dims.contains(*name)) {
        sums.emplace(*name, terms);
      }
    }
  }
  return sums;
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

void require_dims(std::set<std::string> open, const Ranges &dims) {
  std::erase_if(open, [&](const std::string &name) { return dims.contains(name); });
  if (!open.empty()) {
    fail("no range is given for the dimension{} '{}': give one, as in --dim {}=1..32",
         open.size() > 1 ? "s" : "", fmt::join(open, "', '"), *open.begin());
  }
}

Shape shape_of(const Input &input, const Ranges &dims, const Sums &sums, Builder &builder) {
  const auto dim_of = [&](const Extent &extent) {
    const auto *name = std::get_if<std::string>(&extent);
    return name != nullptr ? builder.dim(*name, dims.at(*name)) : Dim(std::get<int64_t>(extent));
  };
  Shape shape;
  for (const Extent &extent : input.extents) {
    const auto *name = std::get_if<std::string>(&extent);
    const auto sum = name != nullptr ? sums.find(*name) : sums.end();
    shape.push_back(sum != sums.end() ? dim_of(sum->second.first) + dim_of(sum->second.second)
                                      : dim_of(extent));
  }
  return shape;
}

ImportedPorts import_file(const File &file, const Ranges &dims, const CustomOps &custom,
                          Builder &builder) {
  const Sums sums = mask_lengths(file, dims);
  ImportedPorts ports{.dims = open_dims(file)};
  std::erase_if(ports.dims, [&](const std::string &name) { return sums.contains(name); });
  require_dims(ports.dims, dims);
  Translation translation{file, custom, builder};
  Scope scope(translation);
  for (const Input &input : file.inputs) {
    const Array array = builder.input(input.name, input.type, shape_of(input, dims, sums, builder));
    scope.define(input.name, array);
    ports.arrays.emplace(input.name, array);
  }
  const std::vector<Array> outputs = import_body(scope);
  for (size_t index = 0; index < outputs.size(); ++index) {
    ports.arrays.insert_or_assign(file.graph.outputs[index], outputs[index]);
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
