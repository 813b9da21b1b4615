#include "checks.h"

namespace frit::checks {
namespace {

constexpr ElementType f32 = ElementType::f32;

TEST_CASE("a linear layer names its weights and nodes, and takes any number of rows") {
  Builder model;
  const Array x = model.input("x", f32, {2, model.dim("rows", {1, 8}), 2});
  model.output("y", relu(model.linear("up", x, 3)));
  const Graph graph = model.finish().entries[0].graph;

  const Node &product = graph[graph.nodes_of(Op::matmul).at(0)];
  CHECK(product.layer == "up");
  CHECK(text_of(product.shape) == "[2*rows, 3]");
  const Results results = interpret(
      graph, {.inputs = {Tensor::of_reals(f32, {2, 1, 2}, {1, 2, 3, 4})},
              .weights = {{"up.weight", Tensor::of_reals(f32, {3, 2}, {1, 0, 0, 1, -1, -1})},
                          {"up.bias", Tensor::of_reals(f32, {3}, {10, 20, 5})}}});
  CHECK(elements_of(results.outputs[0]) == Reals{11, 22, 2, 13, 24, 0});
}

TEST_CASE("entries share weights and states by name") {
  Builder model;
  const Tensor step = Tensor::of_reals(f32, {2}, {1, 2});
  model.entry("advance");
  model.update("total", model.state("total", f32, {2}) + model.weight("step", step));
  model.weight("unused", step);
  model.entry("read");
  model.output("y", model.state("total", f32, {2}) * model.weight("step", step));
  const Model built = model.finish();

  REQUIRE(built.entries.size() == 2);
  CHECK(built.entries[0].name == "advance");
  CHECK(built.weights.size() == 1);
  const Results advanced = interpret(built.entries[0].graph, {.weights = built.weights});
  const Results read =
      interpret(built.entries[1].graph, {.weights = built.weights, .states = advanced.states});
  CHECK(elements_of(read.outputs[0]) == Reals{1, 4});
}

TEST_CASE("a state can start from given values") {
  Builder model;
  model.weight("count", Tensor::of_reals(f32, {1}, {7}));
  model.output("y", model.state("count", f32, {1}, /*starts_as_weight=*/true) + 1);
  const Model built = model.finish();
  const Results results = interpret(built.entries[0].graph, {.weights = built.weights});
  CHECK(elements_of(results.outputs[0]) == Reals{8});
}

TEST_CASE("an embedding looks up rows") {
  Builder model;
  const Array rows = model.embedding("table", integers(model, {1, 2}, {2, 0}), 3, 2);
  CHECK(rows.text() == "f32[1, 2, 2]");
  const Tensor table = Tensor::of_reals(f32, {3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK(values_of(rows, {.weights = {{"table.weight", table}}}) == Reals{5, 6, 1, 2});
}

TEST_CASE("an error names the innermost layer and the shapes") {
  Builder model;
  const Array x = model.input("x", f32, {model.dim("rows", {1, 8}), 4});
  const auto inner = [&] { return model.layer("scores", [&] { return matmul(x, x); }); };
  CHECK_THROWS_WITH(model.layer("block", inner),
                    "in layer 'scores': cannot multiply f32[rows, 4] by f32[rows, 4]: the depths 4 "
                    "and rows differ");
  CHECK(model.layer_name().empty());
}

TEST_CASE("misuse of the builder is refused") {
  Builder model;
  const Array x = model.input("x", f32, {model.dim("n", {1, 8})});
  model.weight("w", Tensor::of_reals(f32, {1}, {1}));
  model.state("s", f32, {2});
  CHECK_REFUSES(model.dim("n", {1, 9}), "two ranges, 1..8 and 1..9");
  CHECK_REFUSES(model.dim("m", {3, 2}), "range 3..2");
  CHECK_REFUSES(model.weight("w", f32, {3}), "both as f32[1] and as f32[3]");
  CHECK_REFUSES(model.weight("w", Tensor::of_reals(f32, {1}, {2})), "two different values");
  CHECK_REFUSES(model.update("t", x), "not declared as a state");
  CHECK_REFUSES(model.update("s", x), "state 's' is f32[2], but its update is f32[n]");
  CHECK_REFUSES(model.finish(), "entry 'main' has no output");
  CHECK_REFUSES(model.entry("main"), "already");

  Builder other;
  CHECK_REFUSES(x + other.filled(f32, {}, 1), "another model");
  model.entry("next");
  CHECK_REFUSES(relu(x), "an array of entry 'main' is used in entry 'next'");
}

}  // namespace
}  // namespace frit::checks
