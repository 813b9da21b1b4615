// Most changes to a file's bytes only break its encoding. These change its fields, and so reach the
// importer of each op.

#include <onnx-ml.pb.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

namespace {

template <typename Number>
using List = google::protobuf::RepeatedField<Number>;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t limit) { return random_() % limit; }

  void change(onnx::ModelProto &model) {
    if (below(12) == 0) {
      pick(*model.mutable_opset_import()).set_version(static_cast<int64_t>(6 + below(24)));
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  template <typename Item>
  Item &pick(google::protobuf::RepeatedPtrField<Item> &items) {
    return items.empty() ? *items.Add() : items[static_cast<int>(below(items.size()))];
  }

  int64_t integer() {
    using Limits = std::numeric_limits<int64_t>;
    constexpr std::array<int64_t, 8> large = {1000,
                                              1 << 16,
                                              INT32_MAX,
                                              int64_t{1} << 31,
                                              Limits::max() / 2,
                                              int64_t{1} << 32,
                                              Limits::max(),
                                              Limits::min()};
    if (below(3) > 0) {
      return static_cast<int64_t>(below(12)) - 3;
    }
    const int64_t value = large.at(below(large.size()));
    return value > 0 && below(3) == 0 ? -value : value;
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array odd = {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                                Limits::max(),       Limits::min(),      0.5F};
    return below(2) == 0 ? odd.at(below(odd.size())) : static_cast<float>(integer());
  }

  template <typename Number>
  void change(List<Number> &list, Number value) {
    if (list.empty() || below(6) == 0) {
      list.Add(value);
    } else if (below(6) == 0) {
      list.RemoveLast();
    } else {
      list[static_cast<int>(below(list.size()))] = value;
    }
  }

  void change(onnx::TensorProto &tensor) {
    if (below(8) == 0) {
      change(*tensor.mutable_dims(), integer());
    } else if (tensor.data_type() == onnx::TensorProto::FLOAT) {
      change(*tensor.mutable_float_data(), real());
    } else {
      change(*tensor.mutable_int64_data(), integer());
    }
    if (tensor.dims_size() == 1 && tensor.float_data_size() + tensor.int64_data_size() > 0) {
      tensor.set_dims(0, tensor.float_data_size() + tensor.int64_data_size());
    }
  }

  void change(onnx::AttributeProto &attribute) {
    switch (attribute.type()) {
      case onnx::AttributeProto::INTS:
        return change(*attribute.mutable_ints(), integer());
      case onnx::AttributeProto::FLOAT:
        return attribute.set_f(real());
      case onnx::AttributeProto::TENSOR:
        return change(*attribute.mutable_t());
      case onnx::AttributeProto::GRAPH:
        return change(*attribute.mutable_g());
      default:
        return attribute.set_i(integer());
    }
  }

  void change(onnx::TypeProto::Tensor &type) {
    auto &dims = *type.mutable_shape()->mutable_dim();
    switch (below(8)) {
      case 0:
        return type.set_elem_type(static_cast<int>(below(17)));
      case 1:
        return dims.Add()->set_dim_value(integer());
      case 2:
        return dims.empty() ? void() : dims.RemoveLast();
      case 3:
        return pick(dims).set_dim_param(below(2) == 0 ? "n" : "open");
      default:
        return pick(dims).set_dim_value(integer());
    }
  }

  void change(onnx::GraphProto &graph) {
    onnx::NodeProto &node = pick(*graph.mutable_node());
    const size_t choice = below(10);
    if (choice < 3 && node.attribute_size() > 0) {
      change(pick(*node.mutable_attribute()));
    } else if (choice < 5 && graph.initializer_size() > 0) {
      change(pick(*graph.mutable_initializer()));
    } else if (choice == 5) {
      const std::string other = below(2) == 0 ? pick(*graph.mutable_input()).name() : "";
      (below(2) == 0 ? *node.add_input() : pick(*node.mutable_input())) = other;
    } else if (choice == 6 && below(2) == 0 && node.attribute_size() > 0) {
      node.mutable_attribute()->RemoveLast();
    } else {
      change(*pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    }
  }

  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                          unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(4) > 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    do {
      mutator.change(model);
    } while (mutator.below(2) == 0);
    if (const std::string bytes = model.SerializeAsString(); bytes.size() <= capacity) {
      std::memcpy(data, bytes.data(), bytes.size());
      return bytes.size();
    }
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
