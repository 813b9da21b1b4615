#include "ir/score_function.h"

#include <fmt/format.h>

#include <cstdlib>
#include <sstream>

#include "ir/error.h"

namespace frit {

bool ScoreFunction::is_step(Op op) {
  const OpTypes types = info_of(op).types;
  return is_arithmetic(op) && (types == OpTypes::number || types == OpTypes::real);
}

ScoreFunction ScoreFunction::parse(const std::string &text) {
  ScoreFunction function;
  std::istringstream steps(text);
  for (std::string step; std::getline(steps >> std::ws, step, ',');) {
    const size_t space = step.find(' ');
    const std::string name = step.substr(0, space);
    std::optional<double> constant;
    char *end = step.data() + step.size();
    if (space != std::string::npos) {
      constant = std::strtod(step.data() + space, &end);
    }
    const Op op = op_named(name).value_or(Op::input);
    if (*end == '\0' && !function.fill && name == "fill" && constant) {
      function.fill = constant;
    } else if (*end == '\0' && !function.fill && is_step(op) &&
               info_of(op).min_operands == (constant ? 2 : 1)) {
      function.steps.push_back({op, constant});
    } else {
      fail("its 'score' cannot have the step '{}' there", step);
    }
  }
  return function;
}

ScoreFunction ScoreFunction::of(const Node &attention) {
  return attention.attributes.contains("score") ? parse(attention.text("score")) : ScoreFunction();
}

std::string ScoreFunction::text() const {
  std::vector<std::string> parts;
  for (const auto &[op, constant] : steps) {
    parts.push_back(std::string(name_of(op)) + (constant ? fmt::format(" {}", *constant) : ""));
  }
  if (fill) {
    parts.push_back(fmt::format("fill {}", *fill));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace frit
