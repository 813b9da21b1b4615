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
#include "ir/error.h"

namespace frit::onnx {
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

template <typename Result, typename Proto>
Result tensor_or_reason(const Proto &proto, const fs::path &model) {
  try {
    return tensor_of(proto, model);
  } catch (const Error &error) {
    return Unsupported{error.what()};
  }
}

Attribute attribute_of(const AttributeProto &proto, const fs::path &model) {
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

Node node_of(const ::onnx::NodeProto &proto, const fs::path &model) {
  Node node{
      .name = proto.name(),
      .op = is_standard(proto.domain()) ? proto.op_type() : proto.domain() + "." + proto.op_type(),
      .inputs = {proto.input().begin(), proto.input().end()},
      .outputs = {proto.output().begin(), proto.output().end()}};
  for (const AttributeProto &attribute : proto.attribute()) {
    node.attributes[attribute.name()] = attribute_of(attribute, model);
  }
  return node;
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
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    fail("cannot read '{}': {}", path.string(), std::generic_category().message(errno));
  }
  ::onnx::ModelProto model;
  if (!model.ParseFromIstream(&stream) || !model.has_graph()) {
    fail("'{}' is not an ONNX model, or it is truncated or damaged", path.string());
  }
  return model;
}

int64_t standard_opset(const ::onnx::ModelProto &model, const fs::path &path) {
  for (const auto &opset : model.opset_import()) {
    if (is_standard(opset.domain())) {
      return opset.version();
    }
  }
  if (model.opset_import().empty()) {
    fail("'{}' names no opset, so it is truncated or not a whole ONNX model", path.string());
  }
  return 0;
}

}  // namespace

ElementType element_type_of(int64_t code) {
  static const std::map<int64_t, ElementType> types = {
      {TensorProto::BOOL, ElementType::boolean},  {TensorProto::INT8, ElementType::i8},
      {TensorProto::INT16, ElementType::i16},     {TensorProto::INT32, ElementType::i32},
      {TensorProto::INT64, ElementType::i64},     {TensorProto::UINT8, ElementType::u8},
      {TensorProto::UINT16, ElementType::u16},    {TensorProto::UINT32, ElementType::u32},
      {TensorProto::UINT64, ElementType::u64},    {TensorProto::FLOAT16, ElementType::f16},
      {TensorProto::BFLOAT16, ElementType::bf16}, {TensorProto::FLOAT, ElementType::f32},
      {TensorProto::DOUBLE, ElementType::f64},
  };
  if (const auto found = types.find(code); found != types.end()) {
    return found->second;
  }
  const bool has_name = code >= TensorProto::DataType_MIN && code <= TensorProto::DataType_MAX;
  fail("Frit does not have the element type {}",
       has_name ? TensorProto::DataType_Name(static_cast<int>(code)) : std::to_string(code));
}

File read_file(const fs::path &path) {
  ::onnx::ModelProto model = parse(path);
  File file{.opset = standard_opset(model, path)};
  ::onnx::GraphProto &graph = *model.mutable_graph();
  using Initializer = decltype(file.initializers)::mapped_type;
  for (TensorProto &tensor : *graph.mutable_initializer()) {
    file.initializers[tensor.name()] = tensor_or_reason<Initializer>(tensor, path);
    // Frees the bytes just copied, so that the weights are never in memory twice.
    std::string().swap(*tensor.mutable_raw_data());
  }
  for (const SparseTensorProto &tensor : graph.sparse_initializer()) {
    file.initializers[tensor.values().name()] = tensor_or_reason<Initializer>(tensor, path);
  }
  for (const auto &input : graph.input()) {
    if (!file.initializers.contains(input.name())) {
      file.inputs.push_back(input_of(input));
    }
  }
  for (const auto &output : graph.output()) {
    file.outputs.push_back(output.name());
  }
  for (const auto &node : graph.node()) {
    file.nodes.push_back(node_of(node, path));
  }
  return file;
}

}  // namespace frit::onnx
