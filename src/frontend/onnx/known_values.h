#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "frontend/builder.h"

namespace frit::onnx {

// A whole number, which may depend on the dimensions; or any constant of a float type.
using Number = std::variant<Dim, double>;
using Numbers = std::vector<Number>;

// Nothing for a u64 above the range of a Dim.
std::optional<Numbers> numbers_of(const Tensor &tensor);

// How a refusal ends, so that `frit.onnx_backend` learns which inputs to fix: "depends on the
// values of the inputs ...". It is empty if these values depend on none.
std::string dependence_of(const Graph &graph, const std::vector<Value> &values);

// The refusal for a value that must be known when the model compiles.
[[noreturn]] void fail_on_unknown(const std::string &subject, const Array &value);

// An element that only a run can tell is known by where it was computed, however it has moved
// since.
struct Origin {
  Value value = 0;
  int64_t position = 0;
};
using Element = std::variant<Number, Origin>;
using Elements = std::vector<Element>;

// The elements of the small values of one graph, where they follow from constants and dimensions.
//
// ONNX computes shapes with the ops that it computes data with. So each op is imported one way, as
// nodes, and this evaluates those nodes. They are dead once only shapes were made of them.
class KnownValues {
 public:
  static constexpr int64_t max_elements = 256;

  explicit KnownValues(const Graph &graph) : graph_(graph) {}

  // In row-major order.
  std::optional<Numbers> of(Value value);
  Element element(Value value, int64_t position);
  // `value` as one constant or iota, where that can stand for it; and else `value`.
  Array folded(const Array &value);

 private:
  // Nothing where each element is its own origin.
  const std::optional<Elements> &elements_of(Value value);
  std::optional<Elements> evaluate(Value value) const;
  std::optional<Element> rounded(const frit::Node &node, const Element &operand) const;

  const Graph &graph_;
  std::vector<std::optional<Elements>> known_;
};

}  // namespace frit::onnx
