#include <doctest/doctest.h>

#include "checks.h"
#include "passes/split_concats.h"

namespace frit {
namespace {

std::string concat_of(int parts) {
  std::string body = R"(%0 = input f32[n, 1] name="x")";
  std::string operands = "%0";
  for (int part = 1; part < parts; ++part) {
    const std::string name = "%" + std::to_string(part);
    body += "\n" + name + " = constant f32[] value={" + std::to_string(part) + "}";
    body += "\n" + name + "_ = reindex(" + name + ") f32[n, 1] indices=[]";
    operands += ", " + name + "_";
  }
  return body + "\n%y = concat(" + operands + ") axis=1\noutput y = %y";
}

TEST_CASE("only a concat of very many parts becomes a tree") {
  CHECK(count_of(checked(split_concats, concat_of(64)), Op::concat) == 1);
  // Four branches of 16, and one part that is left over.
  CHECK(count_of(checked(split_concats, concat_of(65)), Op::concat) == 5);
}

}  // namespace
}  // namespace frit
