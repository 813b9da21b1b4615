#include "artifact/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <string_view>

namespace frit {
namespace {

constexpr size_t longest_label = 160;
constexpr std::string_view digits = "0123456789";

// A name cut into text and numbers by turns, starting with text.
using Parts = std::vector<std::string>;

Parts parts_of(const std::string &name) {
  Parts parts(1);
  for (const char character : name) {
    const bool is_digit = digits.find(character) != std::string_view::npos;
    if (is_digit != (parts.size() % 2 == 0)) {
      parts.emplace_back();
    }
    const bool is_plain = std::isalnum(static_cast<unsigned char>(character)) != 0 ||
                          std::string_view("./+-").find(character) != std::string_view::npos;
    parts.back() += is_plain ? character : '_';
  }
  return parts;
}

std::string shortened(const std::string &label) {
  return label.size() <= longest_label ? label : label.substr(0, longest_label) + "...";
}

class Patterns {
 public:
  void add(const std::string &name) {
    const Parts parts = parts_of(name);
    Parts texts = parts;
    for (size_t number = 1; number < texts.size(); number += 2) {
      texts[number].clear();
    }
    const auto [position, is_new] = positions_.emplace(texts, patterns_.size());
    Parts &pattern = is_new ? patterns_.emplace_back(parts) : patterns_[position->second];
    for (size_t number = 1; number < parts.size(); number += 2) {
      pattern[number] = pattern[number] == parts[number] ? parts[number] : "*";
    }
  }

  std::string text() const {
    std::string text;
    for (const Parts &pattern : patterns_) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", fmt::join(pattern, ""));
    }
    return shortened(text);
  }

 private:
  std::map<Parts, size_t> positions_;
  std::vector<Parts> patterns_;
};

}  // namespace

std::string label_of(const Launch &launch) {
  return launch.layers.empty() ? launch.kind
                               : shortened(fmt::format("{}", fmt::join(launch.layers, ", ")));
}

std::vector<std::string> kernel_labels(const Plan &plan) {
  std::vector<Patterns> patterns(plan.kernels.size());
  const auto add = [&](const Sequence &sequence) {
    for (const Launch &launch : sequence.launches) {
      for (const std::string &layer : launch.layers) {
        patterns[launch.kernel].add(layer);
      }
    }
  };
  for (const EntryPlan &entry : plan.entries) {
    std::ranges::for_each(sequences_of(entry), add);
  }
  add(plan.prepare);
  std::vector<std::string> labels(patterns.size());
  std::ranges::transform(patterns, labels.begin(), &Patterns::text);
  return labels;
}

}  // namespace frit
