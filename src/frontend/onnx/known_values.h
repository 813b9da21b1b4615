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

// The refusal for a value that decides a shape. It ends by naming the inputs that the value depends
// on, from which `frit.onnx_backend` learns which ones to fix.
[[noreturn]] void fail_on_unknown(const std::string &subject, const Array &value);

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
  // `value` as one constant or iota, where that can stand for it; and else `value`.
  Array folded(const Array &value);

 private:
  std::optional<Numbers> evaluate(const frit::Node &node) const;

  const Graph &graph_;
  std::vector<std::optional<Numbers>> known_;
};

}  // namespace frit::onnx
