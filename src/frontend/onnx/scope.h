#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/builder.h"
#include "frontend/onnx/file.h"
#include "frontend/onnx/known_values.h"

namespace frit::onnx {

// What each name of a file stands for, as its nodes are imported.
class Scope {
 public:
  Scope(const File &file, Builder &builder)
      : file_(file), builder_(builder), known_(builder.graph()) {}

  Builder &builder() const { return builder_; }
  int64_t opset() const { return file_.opset; }

  void define(const std::string &name, const Array &value);
  // An initializer enters the graph when it is first read.
  Array value_of(const std::string &name);
  // The value of a Constant node: baked in if it is small, and else a weight.
  Array constant(const std::string &name, const Tensor &tensor);
  // The elements, if they are known without running the model. This bakes in a weight's.
  std::optional<Numbers> numbers_of(const std::string &name);

 private:
  Array weight(const std::string &name, const Tensor &tensor);

  const File &file_;
  Builder &builder_;
  KnownValues known_;
  std::map<std::string, Array> values_;
  std::map<Value, Tensor> weights_;
};

}  // namespace frit::onnx
