#pragma once

#include <Halide.h>

#include <optional>
#include <string>
#include <vector>

#include "codegen/symbols.h"
#include "frit/layer.h"
#include "frontend/custom_ops.h"

namespace frit {

struct LayerInput {
  Halide::Type type;
  Shape shape;
};

// A user's layer, generated for inputs of certain types and shapes. The inputs start as
// placeholders, so that how the layer reads them can be known before they are connected.
struct LayerInstance {
  // Throws an Error if the layer refuses the inputs, or does not keep to its own shape rule.
  LayerInstance(const std::string &name, const CustomParameters &parameters,
                const std::vector<LayerInput> &given, const Symbols &symbols);

  api::detail::LayerParts parts;
  std::vector<Func> inputs;
  std::vector<Func> outputs;  // each pure, and over its layer's own Vars
  std::vector<Shape> shapes;  // of the outputs
};

// The instance that a node stands for, with floats as `float_type`, if that is given.
LayerInstance instance_of(const Graph &graph, const Node &node, const Symbols &symbols,
                          std::optional<Halide::Type> float_type = {});

// The output of `instance` that the node is. Throws if the node does not fit it.
Func output_of(const LayerInstance &instance, const Node &node);

// Makes a placeholder read `source`, at indices that are clamped along the axes that have an
// extent.
void connect(const Func &input, const Func &source, const std::vector<Expr> &extents);

// A pointwise layer's output, as one expression of its own Vars and of a value for each input.
Expr expression_of(const LayerInstance &instance, const Func &output,
                   const std::vector<Expr> &values);

// The name that its generator gave it.
std::string role_of(const Func &func);

// Throws for a type that Frit lacks.
ElementType element_type_of(Halide::Type type);

}  // namespace frit
