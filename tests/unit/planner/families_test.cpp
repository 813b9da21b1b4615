#include <doctest/doctest.h>

#include <algorithm>

#include "ir/verify.h"
#include "planner/lowering/lower.h"
#include "planning.h"
#include "support/graphs.h"

namespace frit {
namespace {

using support::replaced;

Target gpu(const std::string &architecture = "sm_90a") {
  return {.backend = Backend::cuda, .architectures = {architecture}};
}

// The work that lowering leaves of `body`, once the reference has seen that no value changed.
std::string lowered(const Target &target, const std::string &body) {
  const Graph before = support::parse_body(body);
  const Graph after = lower(before, machine_for(target));
  verify(after);
  const Arguments arguments = support::random_arguments(before, {{"n", 3}}, 1);
  CHECK(support::difference(interpret(before, arguments).outputs.at(0),
                            interpret(after, arguments).outputs.at(0), 1e-6) == "");
  return support::work_of(after);
}

size_t count_in(const std::string &work, const std::string &op) {
  size_t count = 0;
  for (size_t at = work.find(op); at != std::string::npos; at = work.find(op, at + 1)) {
    ++count;
  }
  return count;
}

TEST_CASE("a long reduction with few results has two stages") {
  const std::string body = R"(
    %x = input i32[2, 66000] name="x"
    %y = reduce(%x) combine="add"
    output y = %y)";
  for (const Target &target : {Target(), gpu()}) {
    CHECK(lowered(target, body) == "reduce reduce");
    CHECK(lowered(target, replaced(body, "66000", "65539")) == "reduce reduce reduce add");
    CHECK(lowered(target, replaced(body, "66000", "30000")) == "reduce");
  }
}

TEST_CASE("long columns are reduced in bands, whatever their length") {
  const std::string body = R"(
    %x = input f32[4099, 24] name="x"
    %t = reindex(%x) f32[24, 4099] indices=[$1, $0]
    %y = reduce(%t) combine="maximum"
    output y = %y)";
  CHECK(lowered({}, body) == "pad reduce reduce");
  CHECK(lowered(gpu(), body) == "pad reduce reduce");
}

TEST_CASE("a norm of groups of an image whose channels are last sums columns first") {
  const std::string work = lowered(gpu(), R"(
    %x = input f32[2, 256, 32] name="x"
    %rows = reindex(%x) f32[2, 8, 1024] indices=[$0, $2 - 256*($2/256), 4*$1 + $2/256]
    %y = layer_norm(%rows) epsilon=1e-5
    output y = %y)");
  CHECK(count_in(work, "reduce") == 4);
  CHECK(count_in(work, "layer_norm") == 0);
}

TEST_CASE("a long scan is a reduction, a scan of its results, and a scan of segments") {
  const std::string body = R"(
    %x = input i64[1, 70001] name="x"
    %y = scan(%x) combine="add"
    output y = %y)";
  CHECK(lowered({}, body) == "reduce scan pad scan add");
  CHECK(lowered(gpu(), body) == "reduce scan pad scan add");
}

TEST_CASE("a very deep product of few results is split along its depth") {
  const std::string body = R"(
    %a = input f32[3, 65600] name="a"
    %b = input f32[65600, 3] name="b"
    %y = matmul(%a, %b)
    output y = %y)";
  for (const Target &target : {Target(), gpu()}) {
    CHECK(lowered(target, body).starts_with("matmul reduce"));
  }
  const std::string thin = replaced(body, "65600, 3", "65600, 2");
  CHECK(lowered(gpu(), thin).starts_with("multiply reduce reduce"));
}

TEST_CASE("each launch has its family, its predicted time, and why the others refused") {
  const std::string body = R"(
    %x = input f32[n, 64] name="x"
    %w = input f32[64, 64] name="w"
    %p = matmul(%x, %w)
    %y = softmax(%p)
    output y = %y)";
  for (const Target &target : {Target(), gpu(), gpu("sm_80"), gpu("sm_120")}) {
    const Plan plan = plan_text(body, target);
    const Verdict &product = launches_of(plan).at(0).verdict;
    CHECK(product.family == "gemm");
    CHECK(launches_of(plan).at(1).verdict.family == "reduction");
    CHECK(product.microseconds > machine_for(target).launch_microseconds);
    CHECK(std::ssize(product.refusals) + 1 ==
          std::ranges::count(machine_for(target).families, false, &KernelFamily::runs_stages));
    CHECK(std::ranges::count(product.refusals, "scan: it has no matmul") == 1);
  }
}

TEST_CASE("a CPU's GEMM chooses its tile, and a record's parameter changes that") {
  const Plan plan = plan_text(R"(
    %x = input f32[48, 64] name="x"
    %w = weight f32[64, 64] name="w"
    %y = matmul(%x, %w)
    output y = %y)");
  const Launch &launch = launches_of(plan).at(0);
  CHECK(launch.verdict.variant.starts_with("6×16 register tiles"));
  const Machine machine = machine_for({});
  ScheduleParameters record({"rows=4"});
  CHECK(decide(describe_fusion(plan.kernels[launch.kernel], machine, record))
            .choice.variant.starts_with("4×16 register tiles"));
}

TEST_CASE("a convolution by Winograd's algorithm has the shape and the value of the plain one") {
  const std::string body = R"(
    %x = input f32[1, 2, 4, 16] name="x"
    %w = input f32[26, 1, 16, 16] name="w"
    %taps = reindex(%w) f32[3, 3, 16, 16] indices=[16 + 3*$0 + $1, 0, $2, $3]
    %a = convolution(%x, %taps) WINDOW
    %b = convolution(%x, %w) WINDOW winograd=2
    output a = %a
    output b = %b)";
  const auto parse = [](const std::string &text) {
    return support::parse_body(replaced(
        text, "WINDOW", "groups=1 strides=[1, 1] dilations=[1, 1] before=[1, 1] after=[1, 1]"));
  };
  const Graph graph = parse(body);
  const Results results = interpret(graph, support::random_arguments(graph, {}, 1));
  CHECK(results.outputs.at(0) == results.outputs.at(1));
  CHECK_THROWS_WITH(parse(replaced(body, "winograd=2", "winograd=4")),
                    doctest::Contains("its filters are not transformed"));
}

}  // namespace
}  // namespace frit
