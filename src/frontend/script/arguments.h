#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "frontend/layers.h"

namespace frit::script {

// What the calls so far have declared and made.
struct Scope {
  Builder builder;
  std::map<std::string, Range> dims;
  std::vector<Array> results;
  std::map<std::string, Dim> sizes;  // what each symbol stands for that the data decide
};

// The calls of a loop's body or a branch. It takes arrays, and gives arrays.
struct Body {
  Scope &scope;
  const nlohmann::json &json;
};

// Reads one call's arguments in order, each as the type that the builder wants.
class Arguments {
 public:
  using Json = nlohmann::json;

  Arguments(Scope &scope, const Json &list) : scope_(scope), list_(list) {}

  template <typename Type>
  decltype(auto) next() {
    if constexpr (std::is_same_v<Type, Builder>) {
      return (scope_.builder);
    } else if constexpr (std::is_same_v<Type, Scope>) {
      return (scope_);
    } else {
      return read(list_.at(position_++), As<Type>());
    }
  }

 private:
  template <typename Type>
  using As = std::type_identity<Type>;

  Array read(const Json &json, As<Array>);
  Operand read(const Json &json, As<Operand>);
  Dim read(const Json &json, As<Dim>);
  Shape read(const Json &json, As<Shape>);
  Window read(const Json &json, As<Window>);
  Body read(const Json &json, As<Body>) { return {scope_, json}; }
  static double read(const Json &json, As<double>);
  static Op read(const Json &json, As<Op>);
  static ElementType read(const Json &json, As<ElementType>);
  static Tensor read(const Json &json, As<Tensor>);

  template <typename Type>
  static Type read(const Json &json, As<Type>) {
    return json.get<Type>();
  }

  template <typename Type>
  std::optional<Type> read(const Json &json, As<std::optional<Type>>) {
    return json.is_null() ? std::nullopt : std::optional(read(json, As<Type>()));
  }

  std::vector<Array> read(const Json &json, As<std::vector<Array>>);

  Scope &scope_;
  const Json &list_;
  size_t position_ = 0;
  // The call's first shape, whose axes later expressions may name as $0, $1 and so on.
  std::optional<Shape> axes_;
};

}  // namespace frit::script
