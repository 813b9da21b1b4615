#include "codegen/cuda/wgmma.h"

#include <fmt/format.h>

#include <vector>

#include "codegen/printer/writer.h"

namespace frit {
namespace {

// `count` of an instruction's operands, from `first` on.
std::string numbered(int first, int count) {
  std::vector<std::string> names;
  for (int number = first; number < first + count; ++number) {
    names.push_back(fmt::format("%{}", number));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

void print_multiply(Writer &writer, int columns, const cuda::MatrixInstruction &instruction,
                    bool is_in_registers) {
  const int sums = columns / 2;
  // Sums of integers are in registers for words, and their operands cannot be negated.
  const bool are_integers = is_integer(instruction.operands);
  writer.line("template <int is_transposed, int is_left_transposed = 0>");
  writer.open(
      fmt::format("static FRIT_INLINE void multiply({} (&sums)[{}][4], {}, u64 right, bool adds)",
                  are_integers ? "u32" : "float", sums / 4,
                  is_in_registers ? "const u32 (&left)[4]" : "u64 left"));
  writer.line(fmt::format(R"(asm volatile("{{ .reg .pred adds; setp.ne.b32 adds, %{}, 0;")", sums));
  writer.line(fmt::format(R"(  "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {{{3}}},")", columns,
                          instruction.depth, instruction.types, numbered(0, sums)));
  const std::string left =
      is_in_registers ? "{" + numbered(sums + 3, 4) + "}" : numbered(sums + 3, 1);
  const std::string transposes =
      (is_in_registers ? "" : ", " + numbered(sums + 4, 1)) + ", " + numbered(sums + 1, 1);
  writer.line(fmt::format(R"(  "{}, %{}, adds{}{}; }}" :)", left, sums + 2,
                          are_integers ? "" : ", 1, 1", instruction.transposes ? transposes : ""));
  for (int eighth = 0; eighth < sums / 4; ++eighth) {
    writer.line(fmt::format(
        R"(  "+{2}"(sums[{0}][0]), "+{2}"(sums[{0}][1]), "+{2}"(sums[{0}][2]), "+{2}"(sums[{0}][3]){1})",
        eighth, eighth + 1 < sums / 4 ? "," : " :", are_integers ? 'r' : 'f'));
  }
  writer.line(fmt::format(R"(  "r"(int{{adds}}), "n"(is_transposed), "l"(right), {});)",
                          is_in_registers
                              ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"
                              : R"("l"(left), "n"(is_left_transposed))"));
  writer.close();
}

}  // namespace

std::string print_wgmma(int columns, const cuda::MatrixInstruction &instruction) {
  Writer writer;
  writer.line("");
  writer.line("template <>");
  writer.open(fmt::format("struct Wgmma<{}>", columns));
  print_multiply(writer, columns, instruction, false);
  print_multiply(writer, columns, instruction, true);
  writer.close(";");
  return writer.text();
}

}  // namespace frit
