#include "explain/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "explain/listings.h"

namespace frit::tools {
namespace {

constexpr int row_height = 46;
constexpr int box_height = 38;
constexpr int box_left = 64;
constexpr int box_width = 440;
constexpr int figure_width = 560;
constexpr size_t most_characters = 46;

// The first or the last characters of a text that is too long, cut between characters.
std::string shortened(const std::string &text, bool keeps_end) {
  if (text.size() <= most_characters) {
    return text;
  }
  size_t cut = keeps_end ? text.size() - most_characters : most_characters;
  while (cut < text.size() && (static_cast<unsigned char>(text[cut]) & 0xC0) == 0x80) {
    ++cut;
  }
  return keeps_end ? "…" + text.substr(cut) : text.substr(0, cut) + "…";
}

std::string family_of(const std::string &kind) {
  if (kind == "matmul" || kind == "convolution") {
    return "gemm";
  }
  return kind == "attention" || kind == "pointwise" ? kind : "reduction";
}

std::string draw_box(const EntryView &view, size_t launch, int top, double longest) {
  const Launch &described = view.entry.kernels[launch].launch;
  const Work &work = view.flow.steps[launch].work;
  std::vector<std::string> ops;
  if (described.kind != "pointwise") {
    ops.push_back(described.kind);
  }
  std::ranges::copy_if(described.ops, std::back_inserter(ops),
                       [&](const std::string &op) { return std::ranges::count(ops, op) == 0; });
  const bool is_timed = !view.microseconds.empty();
  const double amount = is_timed ? view.microseconds[launch] : work.bytes;
  return fmt::format(
      R"svg(<a href="#{}" class="{}"><g transform="translate({} {})"><rect width="{}" height="{}" rx="5"/>
<rect class="bar" y="{}" width="{:.0f}" height="3"/><text x="10" y="15" class="ops">{}. {}</text>
<text x="10" y="30" class="note">{}</text><text x="{}" y="15" class="end">{}</text>
<text x="{}" y="30" class="note end">{}</text></g></a>
)svg",
      view.id_of(launch), family_of(described.kind), box_left, top, box_width, box_height,
      box_height - 3, longest > 0 ? box_width * amount / longest : 0, launch + 1,
      escaped(shortened(listed(ops), false)),
      escaped(shortened(described.layers.empty() ? "" : described.layers.front(), true)),
      box_width - 8, is_timed ? fmt::format("{:.1f} µs", amount) : size_text(std::llround(amount)),
      box_width - 8, work.shape);
}

std::string draw_edge(int from_row, int to_row) {
  if (to_row == from_row + 1) {
    return fmt::format(R"(<path d="M{} {}v{}"/>)", box_left + box_width / 2,
                       from_row * row_height + box_height, row_height - box_height);
  }
  const int reach = std::min(20 + 6 * (to_row - from_row), box_left + 12);
  const int drop = (to_row - from_row) * row_height - 12;
  return fmt::format(R"(<path d="M{0} {1}c-{2} 0 -{2} {3} 0 {3}"/>)", box_left,
                     from_row * row_height + box_height / 2 + 6, reach, drop);
}

std::string draw_repeat(const Run &run, int first_row) {
  const int top = first_row * row_height;
  const int height = static_cast<int>(run.length - 1) * row_height + box_height;
  return fmt::format(R"(<path d="M{} {}h6v{}h-6"/><text x="{}" y="{}" class="repeat">×{}</text>)",
                     box_left + box_width + 5, top, height, box_left + box_width + 16,
                     top + height / 2 + 5, run.times);
}

}  // namespace

std::string EntryView::id_of(size_t launch) const {
  return fmt::format("kernel-{}-{}", entry.index, launch + 1);
}

std::string draw_kernels(const EntryView &view) {
  double longest = 0;
  for (size_t launch = 0; launch < view.flow.steps.size(); ++launch) {
    longest = std::max(longest, view.microseconds.empty() ? view.flow.steps[launch].work.bytes
                                                          : view.microseconds[launch]);
  }
  // A launch that is folded away has the row of the first of its equals.
  std::vector<int> rows;
  int row = 0;
  std::string drawing;
  for (const Run &run : view.runs) {
    for (size_t step = 0; step < run.length * run.times; ++step) {
      rows.push_back(row + static_cast<int>(step % run.length));
    }
    drawing += run.times > 1 ? draw_repeat(run, row) : "";
    for (size_t launch = run.first; launch < run.first + run.length; ++launch, ++row) {
      for (const size_t source : view.flow.steps[launch].sources) {
        drawing += draw_edge(rows[source], row);
      }
      drawing += draw_box(view, launch, row * row_height, longest);
    }
  }
  return fmt::format(R"(<svg class="kernels" width="{}" height="{}">{}</svg>)", figure_width,
                     row * row_height, drawing);
}

std::string draw_arena(const EntryView &view) {
  std::string drawing;
  const double scale = 100 / static_cast<double>(std::max<int64_t>(view.flow.arena_bytes, 1));
  for (const auto &[offset, bytes, first, last] : view.flow.stays) {
    drawing += fmt::format(
        R"(<rect class="{}" x="{}" y="{:.2f}" width="{}" height="{:.2f}"><title>{}, from kernel {} to {}</title></rect>
)",
        family_of(view.entry.kernels[first].launch.kind), first,
        100 - scale * static_cast<double>(offset + bytes), last - first + 1,
        scale * static_cast<double>(bytes), size_text(bytes), first + 1, last + 1);
  }
  return fmt::format(
      R"(<svg class="arena" viewBox="0 0 {} 100" preserveAspectRatio="none">{}</svg>)",
      view.flow.steps.size(), drawing);
}

}  // namespace frit::tools
