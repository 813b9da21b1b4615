#include <doctest/doctest.h>

#include "ir/compose.h"

namespace frit {
namespace {

struct Views {
  Dim batch = Dim::symbol("batch", {1, 32});
  Dim seq = Dim::symbol("seq", {0, 512});
  Graph graph;
  Value x = graph.add({.shape = {batch * seq, 96}, .attributes = {{"name", "x"}}});

  Value heads() { return transpose(graph, reshape(graph, x, {batch, seq, 4, 24}), {0, 2, 1, 3}); }

  std::optional<Indices> inverse_of(Value view) const {
    return invert(graph[view].dims("indices"), graph[view].shape, graph[x].shape);
  }
};

TEST_CASE_FIXTURE(Views, "splitting heads and joining them is no view at all") {
  CHECK(reshape(graph, transpose(graph, heads(), {0, 2, 1, 3}), {batch * seq, 96}) == x);
  CHECK(slice(graph, slice(graph, x, 1, 95, 96, -1), 1, 95, 96, -1) == x);
}

TEST_CASE_FIXTURE(Views, "a view and its inverse cancel") {
  for (const Value view : {heads(), reshape(graph, heads(), {batch * 4, seq * 24}),
                           transpose(graph, x, {1, 0}), reshape(graph, x, {batch * seq * 96})}) {
    const auto inverse = inverse_of(view);
    REQUIRE(inverse);
    CHECK(reindex(graph, view, graph[x].shape, inverse.value_or(Indices())) == x);
  }
}

TEST_CASE_FIXTURE(Views, "a view that drops or repeats elements has no inverse") {
  CHECK_FALSE(inverse_of(slice(graph, x, 1, 0, 48)));
  CHECK_FALSE(inverse_of(broadcast(graph, slice(graph, x, 1, 0, 48), {2, batch * seq, 48})));
}

TEST_CASE_FIXTURE(Views, "factoring a loop removes its divisions") {
  const Value joined = reshape(graph, heads(), {batch * seq * 96});
  const Dim position = flatten(graph[joined].dims("indices"), graph[x].shape);
  const Loops loops = factor_axes(graph[joined].shape, {position});
  CHECK(loops.extents == Shape{batch, 4, seq, 24});
  CHECK(strides_of(position.substitute(loops.indices), loops.extents) ==
        Shape{seq * 96, 24, 96, 1});
}

}  // namespace
}  // namespace frit
