#include "explain/listings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "driver/kernel_cache.h"
#include "ir/error.h"
#include "system/files.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;

// Each is empty if the kernel has none, or it was not found.
struct KernelTexts {
  std::string loops;
  std::string cuda;
  std::string cpp;
};

std::string text_if_any(const fs::path &file) {
  return fs::exists(file) ? read_file(file) : "";
}

KernelTexts from_dump(const fs::path &dump, const std::string &symbol) {
  const std::string stem = dump / "kernels" / fs::path(symbol).filename();
  return {text_if_any(stem + ".loops.txt"), text_if_any(stem + ".cu"), text_if_any(stem + ".cpp")};
}

KernelTexts from_cache(const Description &artifact, const std::string &symbol) {
  const auto key = artifact.cache_keys.find(symbol);
  if (key == artifact.cache_keys.end()) {
    return {};
  }
  try {
    const fs::path folder = KernelCache().folder_of(fs::path(key->second).filename());
    return {text_if_any(folder / "loops.txt"), text_if_any(folder / "kernel.cu"),
            text_if_any(folder / "kernel.cpp")};
  } catch (const Error &) {
    return {};  // the rest of the page needs no cache
  }
}

template <typename Condition>
std::string lines_where(const std::string &text, const Condition &is_wanted) {
  std::string kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    kept += is_wanted(line) ? line + "\n" : "";
  }
  return kept;
}

// What a schedule decides: the loops, and where each stage is computed and stored.
bool is_structure(std::string_view line) {
  constexpr std::array starts = {"for ", "parallel ", "vectorized ", "unrolled ",
                                 "gpu_", "produce ",  "allocate "};
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return !line.starts_with("gpu_thread_barrier") &&
         std::ranges::any_of(starts, [&](const char *start) { return line.starts_with(start); });
}

bool is_work(std::string_view line) {
  return line.find("_halide_buffer_") == std::string_view::npos;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const bool is_special = std::string_view("&<>\"'").find(character) != std::string_view::npos;
    result += is_special ? "&#" + std::to_string(character) + ";" : std::string(1, character);
  }
  return result;
}

std::string listing(const std::string &title, const std::string &text, bool is_open) {
  return text.empty() ? ""
                      : fmt::format("<details{}><summary>{}</summary><pre>{}</pre></details>\n",
                                    is_open ? " open" : "", title, escaped(text));
}

std::string code_of(const Description &artifact, const std::string &symbol, const fs::path &dump) {
  const auto [loops, cuda, cpp] =
      dump.empty() ? from_cache(artifact, symbol) : from_dump(dump, symbol);
  const std::string code = listing("Schedule", lines_where(loops, is_structure), true) +
                           listing("Code, as Halide lowered it", lines_where(loops, is_work)) +
                           listing("CUDA source", cuda) + listing("C++ source", cpp);
  return code.empty() ? "<p class=\"note\">Its schedule and code are not at hand. Compile the "
                        "model on this machine, or give --dump.</p>"
                      : code;
}

}  // namespace frit::tools
