#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontend/custom_ops.h"
#include "plugins/bridge.h"

// What the calls of the public builder share.

namespace frit::api {

struct Builder::State {
  frit::Builder builder;
  CustomOps layers;
  std::map<std::string, Range> ranges;  // those of --dim, and then those that the model declares
  std::set<std::string> unused_ranges;  // of --dim
  std::set<std::string> given_ranges;
  std::map<std::string, frit::Array> imported;
  std::map<std::string, Tensor> weights;
  std::vector<Directive> directives;
};

// "model.cpp:12"
std::string text_of(const Caller &caller);

// The error of a call, with its line, its layer if it is one, and its operands' shapes.
[[noreturn]] void fail_at(const Caller &caller, const std::string &layer,
                          const std::vector<Array> &operands, const std::exception &error);

template <typename Body>
auto call(const Caller &caller, const Body &body) {
  try {
    return body();
  } catch (const std::exception &error) {
    fail_at(caller, "", {}, error);
  }
}

// The arrays that `body` makes, in nodes that carry the layer's name.
template <typename Body>
auto call_layer(frit::Builder &builder, const Caller &caller, const std::string &name,
                const std::vector<Array> &operands, const Body &body) {
  try {
    return Bridge::wrap(builder.layer(name, body));
  } catch (const std::exception &error) {
    fail_at(caller, name, operands, error);
  }
}

}  // namespace frit::api
