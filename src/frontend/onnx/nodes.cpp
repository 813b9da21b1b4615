#include "frontend/onnx/nodes.h"

#include <fmt/format.h>

#include "frontend/onnx/importers.h"

namespace frit::onnx {
namespace {

Results run_importer(const Node &node, Call &call) {
  const Importer &importer = *importer_of(node.op);
  if (node.inputs.size() > importer.max_inputs) {
    fail("it has {} inputs, but takes at most {}", node.inputs.size(), importer.max_inputs);
  }
  Results results = importer.import(call);
  call.refuse_unread_attributes();
  return results;
}

struct ParameterText {
  std::string operator()(const Unsupported &attribute) const { fail("{}", attribute.reason); }
  std::string operator()(const Tensor & /*tensor*/) const {
    fail("a tensor cannot be a layer's parameter; make it an input");
  }
  std::string operator()(const Subgraph & /*graph*/) const {
    fail("a graph cannot be a layer's parameter");
  }
  std::string operator()(const Reference &reference) const {
    fail("a layer's parameter refers to the attribute '{}' of no function", reference.name);
  }
  template <typename Element>
  std::string operator()(const std::vector<Element> &list) const {
    return fmt::format("{}", fmt::join(list, ","));
  }
  template <typename Scalar>
  std::string operator()(const Scalar &scalar) const {
    return fmt::format("{}", scalar);
  }
};

Results run_custom_op(const Node &node, const Call &call, const CustomOp &op) {
  std::vector<Array> inputs;
  while (inputs.size() < node.inputs.size()) {
    inputs.push_back(call.input(inputs.size()));
  }
  CustomParameters parameters;
  for (const auto &[name, attribute] : node.attributes) {
    parameters[name] = std::visit(ParameterText(), attribute);
  }
  return op(inputs, parameters);
}

Results run_function(const Node &node, const Call &call, const Function &function) {
  const std::vector<std::string> &inputs = function.body.inputs;
  if (node.inputs.size() > inputs.size()) {
    fail("it has {} inputs, but takes at most {}", node.inputs.size(), inputs.size());
  }
  Attributes arguments = function.defaults;
  for (const auto &[name, attribute] : node.attributes) {
    if (!function.parameters.contains(name)) {
      fail("it has no attribute '{}' at opset {}", name, call.opset());
    }
    if (std::holds_alternative<Subgraph>(attribute)) {
      fail("Frit cannot pass the graph '{}' to a function", name);
    }
    arguments.insert_or_assign(name, attribute);
  }
  Scope scope(call.scope(), function, std::move(arguments));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (call.has_input(index)) {
      scope.define(inputs[index], call.input(index));
    } else {
      scope.leave_out(inputs[index]);
    }
  }
  return import_body(scope);
}

Results results_of(const Node &node, Call &call) {
  const Translation &translation = call.scope().translation();
  if (const auto custom = translation.custom.find(node.op); custom != translation.custom.end()) {
    return run_custom_op(node, call, custom->second);
  }
  const Function *function = function_of(node.op, call.opset(), translation.file);
  return function != nullptr ? run_function(node, call, *function) : run_importer(node, call);
}

void define_outputs(const Node &node, Scope &scope) {
  if (node.outputs.empty()) {
    fail("it has no output");
  }
  Call call(node, scope);
  const Results results = results_of(node, call);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    if (!call.wants_output(index)) {
      continue;
    }
    if (index >= results.size()) {
      fail("it has {} outputs, but gives only {}", node.outputs.size(), results.size());
    }
    scope.define(node.outputs[index], results[index]);
  }
}

void import_node(const Node &node, Scope &scope) {
  const bool goes_by_output = node.name.empty() && !node.outputs.empty();
  scope.builder().layer(scope.prefix() + (goes_by_output ? node.outputs.front() : node.name), [&] {
    try {
      define_outputs(scope.resolved(node), scope);
    } catch (const Error &error) {
      const std::string_view reason = error.what();
      fail("{}{}", reason.starts_with(node.op + ": ") ? "" : node.op + ": ", reason);
    }
  });
}

}  // namespace

std::vector<Array> import_body(Scope &scope) {
  for (const Node &node : scope.body().nodes) {
    import_node(node, scope);
  }
  std::vector<Array> outputs;
  for (const std::string &name : scope.body().outputs) {
    outputs.push_back(scope.value_of(name));
  }
  return outputs;
}

std::vector<Array> import_subgraph(Scope &outer, const Body &body,
                                   const std::vector<Array> &inputs) {
  if (inputs.size() != body.inputs.size()) {
    fail("its graph takes {} inputs, but is given {}", body.inputs.size(), inputs.size());
  }
  Scope scope(outer, body);
  for (size_t index = 0; index < inputs.size(); ++index) {
    scope.define(body.inputs[index], inputs[index]);
  }
  return import_body(scope);
}

}  // namespace frit::onnx
