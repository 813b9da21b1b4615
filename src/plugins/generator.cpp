#include "plugins/generator.h"

#include "formats/safetensors.h"
#include "ir/directive.h"
#include "ir/verify.h"
#include "plugins/calls.h"
#include "plugins/registry.h"

namespace frit {
namespace {

void take_weights(Model &model, const std::map<std::string, Tensor> &loaded) {
  const Graph &graph = model.entries[0].graph;
  for (const Value weight : graph.nodes_of(Op::weight)) {
    if (const auto found = loaded.find(graph[weight].text("name")); found != loaded.end()) {
      model.weights.insert_or_assign(found->first, found->second);
    }
  }
  widen_weights(model);
  verify(model);
}

// For either target, so that a misspelt name does not wait for the other machine.
void check_schedules_exist(const Model &model) {
  for (const Directive &directive : model.directives) {
    try {
      if (directive.kind == Directive::Kind::schedule) {
        registered("schedule", text_in(directive, "name"));
      }
    } catch (const Error &error) {
      fail("{}: {}", text_in(directive, "at"), error.what());
    }
  }
}

}  // namespace

Model run_generator(const std::map<std::string, Range> &dims, const CustomOps &layers) {
  api::Builder::State state{.layers = layers, .ranges = dims};
  for (const auto &[name, range] : dims) {
    state.given_ranges.insert(name);
  }
  state.unused_ranges = state.given_ranges;

  api::Builder builder(state);
  reinterpret_cast<void (*)(api::Builder &)>(registered("model", ""))(builder);
  if (!state.unused_ranges.empty()) {
    fail("the model has no dimension '{}'", *state.unused_ranges.begin());
  }

  Model model = state.builder.finish();
  model.directives = std::move(state.directives);
  take_weights(model, state.weights);
  check_schedules_exist(model);
  return model;
}

}  // namespace frit
