#include <doctest/doctest.h>

#include "planning.h"

namespace frit {
namespace {

std::string after_product(const std::string &lines) {
  return R"(%x = input f32[n, 256] name="x"
            %w = weight f32[256, 256] name="w"
            %product = matmul(%x, %w)
         )" +
         lines;
}

std::string first_reason(const Plan &plan) {
  return launches_of(plan).at(0).boundaries.at(0).reason;
}

TEST_CASE("maps after a matmul are its epilogue, unless fusion is off") {
  const std::string model = after_product(R"(
    %gelu = gelu(%product)
    %sum = add(%gelu, %x)
    %y = matmul(%sum, %w)
    output y = %y)");
  CHECK(ops_of(plan_text(model)) == "matmul gelu add | matmul");
  CHECK(first_reason(plan_text(model)) == "matmul and matmul each need loops of their own");
  CHECK(ops_of(plan_text(model, {}, {.fuse = false})) == "matmul | gelu | add | matmul");
  CHECK(first_reason(plan_text(model, {}, {.fuse = false})) == "fusion is off");
}

TEST_CASE("a kernel has several outputs where its values have several readers") {
  const Plan plan = plan_text(after_product(R"(
    %a = exp(%product)
    %b = tanh(%product)
    output a = %a
    output b = %b)"));
  REQUIRE(ops_of(plan) == "matmul exp tanh");
  CHECK(plan.kernels.at(launches_of(plan)[0].kernel).outputs.size() == 2);
}

TEST_CASE("a reader of other elements is no epilogue") {
  const Plan plan = plan_text(after_product(R"(
    %flipped = reindex(%product) f32[n, 256] indices=[$0, 255 - $1]
    %y = add(%product, %flipped)
    output y = %y)"));
  CHECK(ops_of(plan) == "matmul | add");
  CHECK(first_reason(plan) == "the reader needs other elements than the one being made");
}

TEST_CASE("no fusion closes a cycle") {
  const Plan plan = plan_text(after_product(R"(
    %sum = reduce(%product) combine="add"
    %sums = reindex(%sum) f32[n, 256] indices=[$0]
    %y = divide(%product, %sums)
    output y = %y)"));
  CHECK(ops_of(plan) == "matmul | reduce | divide");
  CHECK(launches_of(plan)[0].boundaries.at(1).reason ==
        "the reader also waits for a kernel that needs it");
}

TEST_CASE("a broadcast value is computed again only if that is cheaper than storing it") {
  const auto scaled_by = [](const std::string &rows) {
    return plan_text(R"(%x = input f32[)" + rows + R"(, 64] name="x"
      %s = input f32[64] name="s"
      %sine = sin(%s)
      %sines = reindex(%sine) f32[)" +
                     rows + R"(, 64] indices=[$1]
      %y = multiply(%x, %sines)
      output y = %y)");
  };
  CHECK(ops_of(scaled_by("2")) == "sin multiply");
  CHECK(ops_of(scaled_by("4096")) == "sin | multiply");
  CHECK(first_reason(scaled_by("4096")).find("the repeated work would cost") != std::string::npos);
}

TEST_CASE("a bias stays with its matmul, out of the main loop of the attention that reads it") {
  const std::string model = after_product(R"(
    %biased = add(%product, %x)
    %heads = reindex(%biased) f32[4, n, 64] indices=[$1, 64*$0 + $2]
    %mixed = attention(%heads, %heads, %heads) scale=0.125 causal=0 masked_rows="nan"
    %joined = reindex(%mixed) f32[n, 256] indices=[$1 / 64, $0, $1 % 64]
    %y = matmul(%joined, %w)
    output y = %y)");
  for (const Target &target : {Target(), Target{Backend::cuda, {"sm_80"}}}) {
    const Plan plan = plan_text(model, target);
    REQUIRE(ops_of(plan) == "matmul add | attention | matmul");
    // The heads are stored side by side, as the last matmul reads them.
    CHECK(text_of(launches_of(plan)[1].arguments.back().shape) == "[n, 256]");
  }
}

TEST_CASE("a transposed output is stored through strides, and a slice is copied") {
  const std::string transposed = "%y = reindex(%product) f32[256, n] indices=[$1, $0]\n";
  const std::string sliced = "%y = reindex(%product) f32[n, 8] indices=[$0, $1]\n";
  CHECK(ops_of(plan_text(after_product(transposed + "output y = %y"))) == "matmul");
  CHECK(ops_of(plan_text(after_product(sliced + "output y = %y"))) == "matmul | copy");
}

TEST_CASE("a long chain is cut, with a reason") {
  std::string model = "%0 = input f32[n] name=\"x\"\n";
  for (int step = 1; step <= 200; ++step) {
    model += "%" + std::to_string(step) + " = tanh(%" + std::to_string(step - 1) + ")\n";
  }
  const Plan plan = plan_text(model + "output y = %200");
  CHECK(launches_of(plan).size() == 2);
  CHECK(first_reason(plan).starts_with("the kernel would hold more than"));
}

TEST_CASE("equal kernels are planned once, and entries share what is prepared") {
  const std::string body = after_product(R"(
    %second = matmul(%product, %w)
    %y = matmul(%second, %w)
    output y = %y
  })");
  const Plan plan =
      plan_model(parse_model("frit 1\ndim n 1..9\nentry one {\n" + body + "\nentry two {\n" + body),
                 machine_for({}));
  CHECK(plan.kernels.size() == 2);  // packing, and the matmul
  CHECK(plan.prepare.launches.size() == 1);
  CHECK(plan.prepared_bytes == 256 * 256 * 4);
}

TEST_CASE("a narrow precision stores activations and weights in 16 bits, but not scores") {
  const Plan plan = plan_text(after_product(R"(
    %scores = matmul(%product, %w)
    %y = softmax(%scores)
    output y = %y)"),
                              {.precision = Precision::bf16});
  const std::vector<Launch> &launches = launches_of(plan);
  REQUIRE(launches.size() == 3);
  CHECK(launches[0].arguments[0].type == ElementType::f32);
  CHECK(launches[0].arguments[1].type == ElementType::bf16);
  CHECK(launches[0].arguments[2].type == ElementType::bf16);
  CHECK(launches[1].arguments.back().type == ElementType::f32);
  CHECK(launches[2].arguments.back().type == ElementType::f32);
}

TEST_CASE("a narrow precision leaves wide what is cast to an integer") {
  const Plan plan = plan_text(R"(%x = input f32[n] name="x"
    %floor = floor(%x)
    %y = cast(%floor) i64[n]
    output y = %y)",
                              {.precision = Precision::bf16}, {.fuse = false});
  CHECK(launches_of(plan).at(0).arguments.back().type == ElementType::f32);
}

}  // namespace
}  // namespace frit
