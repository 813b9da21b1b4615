#include "passes/optimize.h"

#include <array>

#include "ir/error.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "passes/decompose_attention.h"
#include "passes/fold_constants.h"
#include "passes/fold_scales.h"
#include "passes/fold_views.h"
#include "passes/merge_matmuls.h"
#include "passes/outer_products.h"
#include "passes/recognise_attention.h"
#include "passes/recognise_gelu.h"
#include "passes/recognise_norms.h"
#include "passes/recognise_softmax.h"
#include "passes/regular_gathers.h"
#include "passes/share_subexpressions.h"
#include "passes/shrink_maps.h"
#include "passes/sink_views.h"
#include "passes/split_concats.h"

namespace frit {
namespace {

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph &);
};

constexpr std::array passes = {
    Pass{"remove_dead_code", remove_dead_code},
    Pass{"decompose_attention", decompose_attention},

    // Patterns are matched by identity, so equal values must be one node first.
    Pass{"fold_views", fold_views},
    Pass{"fold_constants", fold_constants},
    Pass{"view_regular_gathers", view_regular_gathers},
    Pass{"share_subexpressions", share_subexpressions},
    Pass{"recognise_gelu", recognise_gelu},
    Pass{"recognise_softmax", recognise_softmax},
    Pass{"recognise_norms", recognise_norms},
    Pass{"recognise_attention", recognise_attention},
    Pass{"multiply_outer_products", multiply_outer_products},

    // Sinking puts a bias and a scale right after their contraction, where the next two look.
    Pass{"sink_views", sink_views},
    Pass{"share_subexpressions", share_subexpressions},
    Pass{"fold_scales", fold_scales},
    Pass{"merge_matmuls", merge_matmuls},
    Pass{"split_concats", split_concats},

    Pass{"shrink_maps", shrink_maps},
    Pass{"fold_constants", fold_constants},
    Pass{"share_subexpressions", share_subexpressions},
};

}  // namespace

Graph optimize(Graph graph, const PassObserver &observe) {
  for (const Pass &pass : passes) {
    try {
      graph = pass.run(graph);
      verify(graph);
    } catch (const Error &error) {
      fail("the pass {} failed: {}", pass.name, error.what());
    }
    if (observe) {
      observe(pass.name, graph);
    }
  }
  return graph;
}

Graph tidy(Graph graph) {
  for (const auto pass :
       {fold_constants, sink_views, shrink_maps, fold_constants, share_subexpressions}) {
    graph = pass(graph);
  }
  return graph;
}

}  // namespace frit
