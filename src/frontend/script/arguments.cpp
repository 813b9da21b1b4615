#include "frontend/script/arguments.h"

#include <cstdlib>

#include "ir/text.h"

namespace frit::script {

Array Arguments::read(const Json &json, As<Array>) {
  const auto call = json.at("result").get<size_t>();
  if (call >= scope_.results.size()) {
    fail("the script reads the result of call {} before it is made", call);
  }
  return scope_.results[call];
}

std::vector<Array> Arguments::read(const Json &json, As<std::vector<Array>>) {
  std::vector<Array> arrays;
  for (const Json &item : json) {
    arrays.push_back(read(item, As<Array>()));
  }
  return arrays;
}

Operand Arguments::read(const Json &json, As<Operand>) {
  if (json.is_object()) {
    return read(json, As<Array>());
  }
  return json.is_string() ? Operand(read(json, As<double>())) : Operand(json.get<int>());
}

Dim Arguments::read(const Json &json, As<Dim>) {
  if (!json.is_string()) {
    return json.get<int64_t>();
  }
  const Dim dim = parse_dim(json.get<std::string>(), scope_.dims, axes_.value_or(Shape()));
  const auto size_of = [&](const Atom &atom) {
    const auto found = scope_.sizes.find(atom.name);
    return found == scope_.sizes.end() ? std::nullopt : std::optional(found->second);
  };
  return scope_.sizes.empty() ? dim : dim.replace(size_of);
}

Shape Arguments::read(const Json &json, As<Shape>) {
  Shape shape;
  for (const Json &item : json) {
    shape.push_back(read(item, As<Dim>()));
  }
  if (!axes_) {
    axes_ = shape;
  }
  return shape;
}

Window Arguments::read(const Json &json, As<Window>) {
  return {.extents = json.at("extents"),
          .strides = json.at("strides"),
          .dilations = json.at("dilations"),
          .before = read(json.at("padding"), As<Shape>()),
          .after = read(json.at("padding"), As<Shape>()),
          .round_up = json.at("round_up")};
}

double Arguments::read(const Json &json, As<double>) {
  return json.is_string() ? std::strtod(json.get<std::string>().c_str(), nullptr)
                          : json.get<double>();
}

Op Arguments::read(const Json &json, As<Op>) {
  const std::optional<Op> op = op_named(json.get<std::string>());
  if (!op) {
    fail("there is no op {}", json.dump());
  }
  return *op;
}

ElementType Arguments::read(const Json &json, As<ElementType>) {
  const std::optional<ElementType> type = element_type_named(json.get<std::string>());
  if (!type) {
    fail("there is no type {}", json.dump());
  }
  return *type;
}

Tensor Arguments::read(const Json &json, As<Tensor>) {
  const ElementType type = read(json.at("type"), As<ElementType>());
  if (!is_float(type)) {
    return Tensor::of_integers(type, json.at("shape"), json.at("values"));
  }
  std::vector<double> values;
  for (const Json &value : json.at("values")) {
    values.push_back(read(value, As<double>()));
  }
  return Tensor::of_reals(type, json.at("shape"), values);
}

}  // namespace frit::script
