#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <tuple>

#include "schema/program.h"

// A program as JSON, both ways. A struct is an object of its fields, and an action an object with
// its kind as the one key. Those of which a program has thousands are lists.

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json &text, const std::optional<Value> &value) {
    text = value ? json(*value) : json();
  }
  static void from_json(const json &text, std::optional<Value> &value) {
    value = text.is_null() ? std::nullopt : std::optional(text.get<Value>());
  }
};

#define FRIT_JSON_LIST(Struct, ...)                                             \
  inline void to_json(nlohmann::json &json, const Struct &it) {                 \
    json = std::make_tuple(__VA_ARGS__);                                        \
  }                                                                             \
  inline void from_json(const nlohmann::json &json, Struct &it) {               \
    std::tie(__VA_ARGS__) = json.get<decltype(std::make_tuple(__VA_ARGS__))>(); \
  }

// The names are in the order of the enumeration.
#define FRIT_JSON_NAMES(Enumeration, ...)                                    \
  inline void to_json(nlohmann::json &json, Enumeration value) {             \
    json = std::array{__VA_ARGS__}.at(static_cast<size_t>(value));           \
  }                                                                          \
  inline void from_json(const nlohmann::json &json, Enumeration &value) {    \
    value = static_cast<Enumeration>(position_of_name({__VA_ARGS__}, json)); \
  }

namespace frit {

inline size_t position_of_name(std::initializer_list<std::string_view> names,
                               const nlohmann::json &json) {
  const auto &name = json.get_ref<const std::string &>();
  const auto *found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw std::invalid_argument("a program cannot have '" + name + "'");
  }
  return found - names.begin();
}

inline void to_json(nlohmann::json &json, ElementType type) {
  json = name_of(type);
}

inline void from_json(const nlohmann::json &json, ElementType &type) {
  type = element_type_named(json.get_ref<const std::string &>()).value();
}

FRIT_JSON_NAMES(Space, "input", "output", "state", "weight", "constant", "prepared", "arena",
                "variable")

namespace runtime {

FRIT_JSON_NAMES(Step::Kind, "constant", "extent", "add", "multiply", "quotient", "minimum",
                "maximum", "bound")
FRIT_JSON_LIST(Step, it.kind, it.left, it.right)
FRIT_JSON_LIST(Argument, it.space, it.index, it.offset, it.elements)
FRIT_JSON_LIST(Gemm<Expression>::Matrix, it.argument, it.offset, it.stride, it.is_transposed)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TensorMap, input, type, offset, extents, strides,
                                                box, lower, upper, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelVariant, blocks, slack, aligned, maps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gemm<Expression>, operand_type, result_type, rows, depth,
                                   columns, left, right, result, bias, addend, slack)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Launch, kernel, symbols, variants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExternCall, gemm, otherwise)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BindDim<Expression>, symbol, name, min, max, variable, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Assert<Expression>, condition, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(If<Expression>, condition, then, otherwise)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(While, symbol, body)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Swap, first, second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exchange, operation, combine, type, rank, ranks, root, input,
                                   output)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Collective<Expression>, exchange, elements)
inline void to_json(nlohmann::json & /*json*/, const Wait & /*wait*/) {}
inline void from_json(const nlohmann::json & /*json*/, Wait & /*wait*/) {}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reservation<Expression>, variable, bytes, grows, offset)

template <typename... Kinds>
void to_json(nlohmann::json &json, const std::variant<Kinds...> &action) {
  std::visit([&](const auto &own) { json[std::string(own.kind)] = own; }, action);
}

template <typename... Kinds>
void from_json(const nlohmann::json &json, std::variant<Kinds...> &action) {
  const auto read = [&]<typename Kind>(Kind own) {
    if (json.contains(Kind::kind)) {
      action = std::move(json.at(Kind::kind).get_to(own));
    }
    return json.contains(Kind::kind);
  };
  if (!(read(Kinds()) || ...)) {
    throw std::invalid_argument("a program has a command of an unknown kind");
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Command, action, first_argument, argument_count, elements, after,
                                   label)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Sequence, steps, arguments, commands, arena_bytes,
                                                reservations, controls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ControlFlow<Sequence>, sequences, start, slots, symbols)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Port, name, type, extents, extent_names, bytes, largest_extents)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Symbol, name, min, max, input, axis, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Specialization, sizes, outputs, flow, sequence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, name, inputs, outputs, symbols, flow, sequence,
                                   specializations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Weight, name, type, extents, aliases, kept)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OptionalState, tensor, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InitialState, weight, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Function, symbol, threads, shared_bytes, resident, uses_pdl,
                                   multi_tensor_words)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Kernel, symbol, functions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, kernels, weights, initial_states, optional_states,
                                   named_constants, constant_bytes, prepared_bytes, state_bytes,
                                   seeds_offset, entropy_offset, has_extern_calls,
                                   collectives_digest, prepare, entries)

}  // namespace runtime
}  // namespace frit

#undef FRIT_JSON_LIST
#undef FRIT_JSON_NAMES
