#include "frontend/onnx/file.h"

#include <onnx-ml.pb.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <span>
#include <system_error>

#include "frontend/onnx/external_data.h"
#include "frontend/onnx/file_limits.h"
#include "frontend/onnx/order.h"
#include "ir/error.h"
#include "ir/lfs_pointer.h"
#include "ir/limits.h"

namespace frit::onnx {

// A model that holds only functions, from `write_definitions.py`.
std::span<const unsigned char> definitions_model();

namespace {

namespace fs = std::filesystem;
using ::onnx::AttributeProto;
using ::onnx::SparseTensorProto;
using ::onnx::TensorProto;
using Bytes = std::vector<std::byte>;

// Nothing in a file backs the dense size of a sparse tensor, so it needs a limit of its own.
constexpr int64_t max_sparse_bytes = int64_t{1} << 30;

int64_t byte_count(ElementType type, const std::vector<int64_t> &extents) {
  int64_t bytes = bytes_of(type);
  for (const int64_t extent : extents) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("it has the impossible extent {}", extent);
    }
  }
  return bytes;
}

// ONNX widens small elements to fit its lists. Their own bytes are the first, little-endian.
template <typename List>
Bytes packed(const List &values, ElementType type) {
  const size_t width = bytes_of(type);
  Bytes bytes(values.size() * width);
  for (int index = 0; index < values.size(); ++index) {
    std::memcpy(&bytes[index * width], &values[index], width);
  }
  return bytes;
}

Bytes inline_bytes(const TensorProto &proto, ElementType type) {
  if (proto.has_raw_data()) {
    const auto bytes = std::as_bytes(std::span(proto.raw_data()));
    return {bytes.begin(), bytes.end()};
  }
  switch (type) {
    case ElementType::f32:
      return packed(proto.float_data(), type);
    case ElementType::f64:
      return packed(proto.double_data(), type);
    case ElementType::i64:
      return packed(proto.int64_data(), type);
    case ElementType::u32:
    case ElementType::u64:
      return packed(proto.uint64_data(), type);
    default:
      return packed(proto.int32_data(), type);
  }
}

Tensor tensor_of(const TensorProto &proto, const fs::path &model) {
  const ElementType type = element_type_of(proto.data_type());
  std::vector<int64_t> extents(proto.dims().begin(), proto.dims().end());
  const int64_t size = byte_count(type, extents);
  if (proto.data_location() == TensorProto::EXTERNAL &&
      size / bytes_of(type) > limits::tensor_elements) {
    fail("it has {} elements, and the limit is {}", size / bytes_of(type), limits::tensor_elements);
  }
  std::map<std::string, std::string> place;
  for (const auto &entry : proto.external_data()) {
    place[entry.key()] = entry.value();
  }
  Bytes bytes = proto.data_location() == TensorProto::EXTERNAL
                    ? read_external_data(model, place, size)
                    : inline_bytes(proto, type);
  if (std::ssize(bytes) != size) {
    fail("it has {} bytes of data, but its type and shape need {}", bytes.size(), size);
  }
  if (type == ElementType::boolean) {
    std::ranges::replace_if(
        bytes, [](std::byte byte) { return byte > std::byte{1}; }, std::byte{1});
  }
  return {type, std::move(extents), std::move(bytes)};
}

Tensor tensor_of(const SparseTensorProto &proto, const fs::path &model) {
  const Tensor values = tensor_of(proto.values(), model);
  const Tensor indices = tensor_of(proto.indices(), model);
  std::vector<int64_t> extents(proto.dims().begin(), proto.dims().end());
  const int64_t size = byte_count(values.type(), extents);
  const int64_t width = bytes_of(values.type());
  if (size > max_sparse_bytes) {
    fail("it would take {} bytes as a dense tensor, and the limit is {}", size, max_sparse_bytes);
  }
  // Each value has either one row-major position, or one index an axis.
  const std::vector<int64_t> limits =
      indices.extents().size() == 1 ? std::vector{size / width} : extents;
  if (indices.type() != ElementType::i64 || indices.size() != values.size() * std::ssize(limits)) {
    fail("its sparse indices do not match its {} values", values.size());
  }
  Bytes bytes(size);
  int64_t next = 0;
  for (int64_t value = 0; value < values.size(); ++value) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      const int64_t index = indices.integer(next++);
      if (index < 0 || index >= limit) {
        fail("its sparse index {} is not below {}", index, limit);
      }
      position = position * limit + index;
    }
    std::memcpy(&bytes[position * width], &values.bytes()[value * width], width);
  }
  return {values.type(), std::move(extents), std::move(bytes)};
}

// It leaves the proto describing its bytes.
Nibbles nibbles_of(TensorProto &proto, const fs::path &model) {
  Nibbles nibbles{.extents = {proto.dims().begin(), proto.dims().end()},
                  .is_signed = proto.data_type() == TensorProto::INT4};
  const int64_t count = byte_count(ElementType::u8, nibbles.extents);
  proto.set_data_type(TensorProto::UINT8);
  proto.clear_dims();
  proto.add_dims(count / 2 + count % 2);
  nibbles.bytes = tensor_of(proto, model);
  return nibbles;
}

template <typename Result, typename Proto>
Result tensor_or_reason(Proto &proto, const fs::path &model) {
  try {
    if constexpr (std::is_same_v<Proto, TensorProto>) {
      if (proto.data_type() == TensorProto::INT4 || proto.data_type() == TensorProto::UINT4) {
        return nibbles_of(proto, model);
      }
    }
    return tensor_of(proto, model);
  } catch (const Error &error) {
    return Unsupported{error.what()};
  }
}

Body body_of(::onnx::GraphProto &graph, const fs::path &model);

// Graphs nest no deeper than protobuf's limit on recursion lets them.
Attribute attribute_of(AttributeProto &proto, const fs::path &model) {
  if (!proto.ref_attr_name().empty()) {
    return Reference{proto.ref_attr_name()};
  }
  switch (proto.type()) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return static_cast<double>(proto.f());
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case AttributeProto::GRAPH:
      return std::make_shared<const Body>(body_of(*proto.mutable_g(), model));
    case AttributeProto::TENSOR:
      return tensor_or_reason<Attribute>(proto.t(), model);
    case AttributeProto::SPARSE_TENSOR:
      return tensor_or_reason<Attribute>(proto.sparse_tensor(), model);
    default:
      return Unsupported{"Frit has no attributes of type " +
                         AttributeProto::AttributeType_Name(proto.type())};
  }
}

bool is_standard(const std::string &domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string op_name(const std::string &domain, const std::string &name,
                    const std::string &overload) {
  return (is_standard(domain) ? name : domain + "." + name) +
         (overload.empty() ? "" : ":" + overload);
}

template <typename Protos>
Attributes attributes_of(Protos &protos, const fs::path &model) {
  Attributes attributes;
  for (AttributeProto &proto : protos) {
    attributes[proto.name()] = attribute_of(proto, model);
  }
  return attributes;
}

template <typename Protos>
std::vector<Node> nodes_of(Protos &protos, const fs::path &model) {
  std::vector<Node> nodes;
  for (::onnx::NodeProto &proto : protos) {
    nodes.push_back({.name = proto.name(),
                     .op = op_name(proto.domain(), proto.op_type(), proto.overload()),
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()},
                     .attributes = attributes_of(*proto.mutable_attribute(), model)});
  }
  return in_order(std::move(nodes));
}

Body body_of(::onnx::GraphProto &graph, const fs::path &model) {
  Body body{.nodes = nodes_of(*graph.mutable_node(), model)};
  using Initializer = decltype(body.initializers)::mapped_type;
  for (TensorProto &tensor : *graph.mutable_initializer()) {
    body.initializers[tensor.name()] = tensor_or_reason<Initializer>(tensor, model);
    // Frees the bytes just copied, so that the weights are never in memory twice.
    std::string().swap(*tensor.mutable_raw_data());
  }
  for (const SparseTensorProto &tensor : graph.sparse_initializer()) {
    body.initializers[tensor.values().name()] = tensor_or_reason<Initializer>(tensor, model);
  }
  for (const auto &input : graph.input()) {
    if (!body.initializers.contains(input.name())) {
      body.inputs.push_back(input.name());
    }
  }
  for (const auto &output : graph.output()) {
    body.outputs.push_back(output.name());
  }
  return body;
}

// Of a model or a function.
template <typename Proto>
int64_t standard_opset(const Proto &proto, int64_t otherwise) {
  for (const auto &opset : proto.opset_import()) {
    if (is_standard(opset.domain())) {
      return opset.version();
    }
  }
  return otherwise;
}

Function function_of(::onnx::FunctionProto &proto, int64_t opset, const fs::path &model) {
  Function function{.opset = standard_opset(proto, opset),
                    .parameters = {proto.attribute().begin(), proto.attribute().end()},
                    .defaults = attributes_of(*proto.mutable_attribute_proto(), model),
                    .body = {.inputs = {proto.input().begin(), proto.input().end()},
                             .outputs = {proto.output().begin(), proto.output().end()},
                             .nodes = nodes_of(*proto.mutable_node(), model)}};
  for (const auto &[name, value] : function.defaults) {
    function.parameters.insert(name);
  }
  return function;
}

Input input_of(const ::onnx::ValueInfoProto &proto) {
  if (!proto.type().has_tensor_type()) {
    fail("input '{}' is not a tensor: Frit has no sequences, maps or optionals", proto.name());
  }
  const auto &tensor = proto.type().tensor_type();
  if (!tensor.has_shape()) {
    fail("input '{}' has no shape in the file, and Frit needs its rank", proto.name());
  }
  Input input{.name = proto.name()};
  try {
    input.type = element_type_of(tensor.elem_type());
  } catch (const Error &error) {
    fail("input '{}': {}", proto.name(), error.what());
  }
  for (const auto &dim : tensor.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      input.extents.emplace_back(dim.dim_value());
    } else if (!dim.dim_param().empty()) {
      input.extents.emplace_back(dim.dim_param());
    } else {
      input.extents.emplace_back(fmt::format("{}_{}", proto.name(), input.extents.size()));
    }
  }
  return input;
}

::onnx::ModelProto parse(const fs::path &path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) {
    fail("cannot read '{}': {}", path.string(), error.message());
  }
  if (size == 0) {
    fail("'{}' is empty, so it is not an ONNX model", path.string());
  }
  if (size > std::numeric_limits<int32_t>::max()) {
    fail("'{}' is over the 2 GB that an ONNX file can hold: save its weights as external data",
         path.string());
  }
  refuse_lfs_pointer(path);
  check_file_limits(path);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    fail("cannot read '{}': {}", path.string(), std::generic_category().message(errno));
  }
  ::onnx::ModelProto model;
  if (!model.ParseFromIstream(&stream) || !model.has_graph()) {
    fail("'{}' is not an ONNX model, or it is truncated or damaged", path.string());
  }
  if (model.opset_import().empty()) {
    fail("'{}' names no opset, so it is truncated or not a whole ONNX model", path.string());
  }
  return model;
}

}  // namespace

ElementType element_type_of(int64_t code) {
  if (const auto type = type_with(&TypeInfo::onnx_code, code)) {
    return *type;
  }
  const bool has_name = code >= TensorProto::DataType_MIN && code <= TensorProto::DataType_MAX;
  fail("Frit does not have the element type {}",
       has_name ? TensorProto::DataType_Name(static_cast<int>(code)) : std::to_string(code));
}

File read_file(const fs::path &path) {
  ::onnx::ModelProto model = parse(path);
  File file{.opset = standard_opset(model, 0), .graph = body_of(*model.mutable_graph(), path)};
  for (const auto &input : model.graph().input()) {
    if (!file.graph.initializers.contains(input.name())) {
      file.inputs.push_back(input_of(input));
    }
  }
  for (const auto &output : model.graph().output()) {
    std::vector<std::string> &names = file.output_dims.emplace_back();
    for (const auto &dim : output.type().tensor_type().shape().dim()) {
      names.push_back(dim.dim_param());
    }
  }
  for (::onnx::FunctionProto &proto : *model.mutable_functions()) {
    file.functions[op_name(proto.domain(), proto.name(), proto.overload())] =
        function_of(proto, file.opset, path);
  }
  return file;
}

const std::map<int64_t, Function> &standard_definitions(const std::string &op) {
  static const auto definitions = [] {
    std::map<std::string, std::map<int64_t, Function>> table;
    ::onnx::ModelProto model;
    const std::span<const unsigned char> bytes = definitions_model();
    if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      fail("this build's definitions of ONNX's ops are damaged");
    }
    for (::onnx::FunctionProto &proto : *model.mutable_functions()) {
      table[proto.name()][std::stoll(proto.overload())] = function_of(proto, 0, {});
    }
    return table;
  }();
  static const std::map<int64_t, Function> none;
  const auto found = definitions.find(op);
  return found != definitions.end() ? found->second : none;
}

}  // namespace frit::onnx
