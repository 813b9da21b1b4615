#include <doctest/doctest.h>

#include "planning.h"
#include "schedules/cuda/gemm/align_operands.h"
#include "schedules/cuda/gemm/fold_norms.h"
#include "support/graphs.h"

namespace frit {
namespace {

Graph fold_few_rows(const Graph &graph, const Target &target) {
  return cuda::fold_norms(graph, target, /*shares_weights=*/false);
}

using cuda::align_operands;
using support::replaced;

Target hopper() {
  return {.backend = Backend::cuda, .architectures = {"sm_90a"}, .precision = Precision::bf16};
}

// The work that `step` leaves of `body`, once the reference has seen that no value changed.
std::string work_after(Graph (*step)(const Graph &, const Target &), const std::string &body) {
  const Graph before = support::parse_body(body);
  const Graph after = step(before, hopper());
  const Arguments arguments = support::random_arguments(before, {{"n", 3}}, 1);
  CHECK(support::difference(interpret(before, arguments).outputs.at(0),
                            interpret(after, arguments).outputs.at(0), 1e-6) == "");
  return support::work_of(after);
}

TEST_CASE("a few rows take in the norm before them, and only then") {
  const std::string body = R"(
    %x = input f32[1, 16, 16] name="x"
    %g = weight f32[16] name="g"
    %w = weight f32[16, 5] name="w"
    %normed = rms_norm(%x) epsilon=0.5
    %gains = reindex(%g) f32[1, 16, 16] indices=[$2]
    %scaled = multiply(%normed, %gains)
    %rows = reindex(%scaled) f32[2, 16] indices=[0, $0, $1]
    %y = matmul(%rows, %w)
    output y = %y)";
  CHECK(work_after(fold_few_rows, body) == "matmul");

  const auto stays = [&](const char *from, const char *to) {
    return work_after(fold_few_rows, replaced(body, from, to)) == "rms_norm multiply matmul";
  };
  CHECK(stays("f32[2, 16] indices", "f32[9, 16] indices"));
  CHECK(stays("[0, $0, $1]", "[0, $1, $0]"));
  CHECK(stays("indices=[$2]", "indices=[$1]"));
  CHECK(stays("%g = weight", "%g = input"));
  CHECK(stays("%w = weight", "%w = input"));
}

TEST_CASE("a convolution of few channels gathers its taps") {
  const std::string body = R"(
    %x = input f32[n, 9, 11, 3] name="x"
    %w = weight f32[2, 3, 3, 4] name="w"
    %y = convolution(%x, %w) groups=1 strides=[1, 2] dilations=[1, 2] before=[1, 2] after=[0, 1]
    output y = %y)";
  CHECK(work_after(align_operands, body) == "pad pad copy convolution");
  CHECK(work_after(align_operands, replaced(body, "strides=[1, 2]", "strides=[3, 1]")) ==
        "pad pad copy convolution");
}

TEST_CASE("a matmul's depth is filled up to whole runs") {
  CHECK(work_after(align_operands, R"(
    %x = input f32[n, 37] name="x"
    %w = weight f32[37, 3] name="w"
    %y = matmul(%x, %w)
    output y = %y)") == "pad matmul");
}

TEST_CASE("rows take in a product only while it is small") {
  const std::string body = R"(
    %x = input f32[50, 64] name="x"
    %w = weight f32[64, 64] name="w"
    %scores = matmul(%x, %w)
    %y = softmax(%scores)
    output y = %y)";
  Target target = hopper();
  CHECK(ops_of(plan_text(body, target)) == "matmul | softmax");
  target.precision = Precision::f32;
  CHECK(ops_of(plan_text(body, target)) == "matmul softmax");
  for (const char *rows : {"[5000, ", "[n, "}) {
    CHECK(ops_of(plan_text(replaced(body, "[50, ", rows), target)) == "matmul | softmax");
  }
}

TEST_CASE("TMA takes no prologue, but a few rows do") {
  const std::string body = R"(
    %x = input f32[64, 64] name="x"
    %w = weight f32[64, 64] name="w"
    %size = abs(%x)
    %y = matmul(%size, %w)
    output y = %y)";
  CHECK(ops_of(plan_text(body, hopper())) == "abs | matmul");
  const std::string one_row = replaced(body, "input f32[64, 64]", "input f32[1, 64]");
  CHECK(ops_of(plan_text(one_row, hopper())) == "abs matmul");
}

}  // namespace
}  // namespace frit
