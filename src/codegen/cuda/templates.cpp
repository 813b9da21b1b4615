#include "codegen/cuda/templates.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "codegen/cuda/problem_printer.h"
#include "codegen/cuda/wgmma.h"
#include "ir/key_bounds.h"
#include "ir/score_ops.h"
#include "schedules/cuda/sources.h"

namespace frit {
namespace {

// Most operands' Funcs have the depth innermost, and these have it second.
bool has_rows_innermost(const std::string &role) {
  return role == "right" || role == "queries";
}

Expr given(const char *name) {
  return Halide::Internal::Variable::make(Halide::Float(32), name);
}

void print_softmax(const Group &group, int bias_lanes, ProblemPrinter &problem) {
  problem.constant("scale", static_cast<float>(group.anchor.value().real("scale")));
  const Expr row = ProblemPrinter::row();
  const auto bound = [&](KeyBound which) {
    return inline_funcs(group.func("key_bounds")(problem.batched({static_cast<int>(which), row})));
  };
  problem.function("seen_keys(int row, int batch)", bound(KeyBound::seen));
  problem.function("biased_keys(int row, int batch)", bound(KeyBound::biased));
  const Func biases = group.func("biases");
  problem.floats("fetch_biases",
                 biases(problem.batched({ProblemPrinter::element(bias_lanes), row})), bias_lanes);
  const Expr score = group.func("scores")(problem.batched({row, ProblemPrinter::element(1)}));
  problem.function("score(float dot, float bias, int piece, int row, int batch)",
                   inline_funcs(score, {{group.func("dot").name(), given("dot")},
                                        {biases.name(), given("bias")}}));
}

void print_score_op(const Group &group, int score_lanes, ProblemPrinter &problem) {
  const Expr row = ProblemPrinter::row();
  problem.constant("scale", static_cast<float>(group.anchor.value().real("scale")));
  for (const std::string role : {"masks", "levels", "factors", "offsets"}) {
    for (const Func &func : group.funcs(role)) {
      problem.floats("fetch_" + role,
                     func(problem.batched({ProblemPrinter::element(score_lanes), row})),
                     score_lanes);
    }
  }
  Expr square = static_cast<int>(MaskSquare::mixed);
  for (const Func &summary : group.funcs("mask_summary")) {
    square = inline_funcs(summary(problem.batched({ProblemPrinter::element(1), row})));
  }
  problem.function("mask_square(int piece, int row, int batch)", square);
}

void print_problem(const Group &group, const TensorCoreTemplate &tiles, ProblemPrinter &problem) {
  const int widest = group.output.types()[0].bytes() <= 2 ? 8 : 4;
  const int result_lanes = std::min(tiles.result_lanes, widest);
  problem.constant("threads", int64_t{tiles.grid.threads[0]});
  problem.constant("shared_bytes", tiles.grid.shared_bytes);
  problem.constant("result_lanes", int64_t{result_lanes});
  for (const auto &[name, value] : tiles.constants) {
    problem.constant(name, value);
  }
  for (const auto &[name, value] : tiles.extents) {
    problem.extent(name, value);
  }
  for (const auto &[name, value] : tiles.origins) {
    problem.origin(name, value);
  }
  for (const auto &[name, place] : tiles.pointers) {
    problem.pointer(name, place.first, place.second);
  }
  for (const auto &[role, lanes] : tiles.copied) {
    problem.constant(role + "_lanes", int64_t{lanes});
    std::vector<Expr> place = {ProblemPrinter::element(lanes), ProblemPrinter::row()};
    if (has_rows_innermost(role)) {
      std::swap(place[0], place[1]);
    }
    problem.copy("copy_" + role, group.func(role)(problem.batched(place)), lanes);
  }
  for (const auto &[role, input] : tiles.looked_up) {
    problem.address(role + "_row", group.func(role)(problem.batched({0, ProblemPrinter::row()})),
                    input);
  }
  for (const auto &[role, lanes] : tiles.fetched) {
    problem.floats(
        "fetch_" + role,
        group.func(role)(problem.batched({ProblemPrinter::element(lanes), ProblemPrinter::row()})),
        lanes);
  }
  if (is_score_op(group.anchor.value().op)) {
    print_score_op(group, static_cast<int>(tiles.constants.at("score_lanes")), problem);
    problem.epilogue(group.func("finished"), result_lanes);
    return;
  }
  const bool is_attention = group.anchor.value().op == Op::attention;
  if (is_attention) {
    print_softmax(group, static_cast<int>(tiles.constants.at("bias_lanes")), problem);
  }
  // A template that has each row's total multiplies the row's sums by its share.
  const bool has_shares = group.roles.contains("share");
  if (has_shares) {
    problem.function("share(float total)",
                     inline_funcs(group.func("share")(problem.batched({ProblemPrinter::row()})),
                                  {{group.func("total").name(), given("total")}}));
  }
  problem.epilogue(group.func(is_attention ? "attended"
                              : has_shares ? "normed"
                                           : "product"),
                   result_lanes);
}

std::string print_sources(const std::vector<TensorCoreTemplate> &templates) {
  std::string text = prelude_source;
  std::set<const char *> printed;
  std::set<int> widths;
  for (const TensorCoreTemplate &tiles : templates) {
    for (const char *source : tiles.sources) {
      text += printed.insert(source).second ? fmt::format("\n{}", source) : "";
    }
    for (const int width : tiles.wgmma_widths) {
      text += widths.insert(width).second ? print_wgmma(width, tiles.instruction) : "";
    }
  }
  return text;
}

// A variant that has a fallback for unaligned tensors leaves all such to it. Loads that look at
// their address each time hold up an epilogue, and take registers from it.
void require_all_aligned(const KernelPipeline &pipeline, const Signature &signature,
                         TensorCoreTemplate &tiles) {
  ProblemPrinter problem(pipeline, signature, tiles, "Problem");
  print_problem(pipeline.group, tiles, problem);
  for (size_t argument = 0; argument < signature.buffers.size(); ++argument) {
    if (problem.tested().contains(signature.parameters[argument].name)) {
      tiles.grid.aligned.push_back(argument);
    }
  }
}

}  // namespace

CudaSource print_templates(const KernelPipeline &pipeline, const Signature &signature) {
  CudaSource source{.text = print_sources(pipeline.schedule.tensor_cores)};
  for (TensorCoreTemplate tiles : pipeline.schedule.tensor_cores) {
    if (!tiles.grid.aligned.empty()) {
      require_all_aligned(pipeline, signature, tiles);
    }
    const std::string suffix =
        source.variants.empty() ? "" : fmt::format("_{}", source.variants.size());
    const Variant variant = {signature.symbol + suffix, tiles.grid};
    ProblemPrinter problem(pipeline, signature, tiles, "Problem" + suffix);
    print_problem(pipeline.group, tiles, problem);
    source.text += "\n" + problem.close();
    source.text += signature.kernel(
        variant,
        fmt::format("{}<Problem{}>(Problem{}{{ARGUMENTS}}).run();", tiles.name, suffix, suffix));
    source.loops += problem.loops();
    source.variants.push_back(variant);
  }
  return source;
}

}  // namespace frit
