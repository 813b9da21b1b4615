// Dim as a polynomial: its normal form, sums and products, values and text.

#include "ir/dim.h"

#include <algorithm>

#include "ir/atom.h"
#include "ir/error.h"
#include "ir/limits.h"
#include "ir/quote.h"

namespace frit {
namespace {

using Factor = std::shared_ptr<const Atom>;
__extension__ using Wide = __int128;

int64_t checked(Wide value) {
  if (value > Range::unbounded || value < -Range::unbounded - 1) {
    fail("a dimension or an index does not fit in 64 bits");
  }
  return static_cast<int64_t>(value);
}

int64_t saturated(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, -Range::unbounded, Range::unbounded));
}

bool is_infinite(int64_t bound) {
  return bound == Range::unbounded || bound == -Range::unbounded;
}

Range sum_of(Range left, Range right) {
  const bool open_below = left.min == -Range::unbounded || right.min == -Range::unbounded;
  const bool open_above = left.max == Range::unbounded || right.max == Range::unbounded;
  return {open_below ? -Range::unbounded : saturated(Wide{left.min} + right.min),
          open_above ? Range::unbounded : saturated(Wide{left.max} + right.max)};
}

Range product_of(Range left, Range right) {
  const auto [low, high] = std::minmax({Wide{left.min} * right.min, Wide{left.min} * right.max,
                                        Wide{left.max} * right.min, Wide{left.max} * right.max});
  return {saturated(low), saturated(high)};
}

Range quotient_of(Range dividend, Range divisor) {
  const int64_t smallest = std::max<int64_t>(divisor.min, 1);
  const int64_t largest = std::max<int64_t>(divisor.max, 1);
  const auto divided = [](int64_t bound, int64_t by) {
    return is_infinite(bound) ? bound : floor_quotient(bound, by);
  };
  return {divided(dividend.min, dividend.min < 0 ? smallest : largest),
          divided(dividend.max, dividend.max < 0 ? largest : smallest)};
}

bool comes_before(const Factor &left, const Factor &right) {
  return left->text < right->text;
}

// Higher degrees come first, so the constant term is the last.
bool term_comes_before(const Dim::Term &left, const Dim::Term &right) {
  if (left.factors.size() != right.factors.size()) {
    return left.factors.size() > right.factors.size();
  }
  return std::ranges::lexicographical_compare(left.factors, right.factors, comes_before);
}

bool same_factors(const Dim::Term &left, const Dim::Term &right) {
  return std::ranges::equal(left.factors, right.factors, [](const Factor &one, const Factor &two) {
    return one == two || one->text == two->text;
  });
}

int depth_of(const Dim &dim) {
  int depth = 0;
  for (const Dim::Term &term : dim.terms()) {
    for (const Factor &factor : term.factors) {
      depth = std::max(depth, factor->depth);
    }
  }
  return depth;
}

Dim dim_of(Atom atom) {
  if (atom.text.size() > limits::expression_characters) {
    fail("a dimension or an index is nested too deeply: it is over the limit of {} characters",
         limits::expression_characters);
  }
  return frit::dim_of(Dim::Term{1, {std::make_shared<const Atom>(std::move(atom))}});
}

void check_product(const Dim &left, const Dim &right) {
  if (left.constant() || right.constant()) {
    return;
  }
  if (left.terms().size() * right.terms().size() > limits::terms_in_a_product) {
    fail("a product of dimensions is over the limit of {} terms", limits::terms_in_a_product);
  }
  if (left.terms()[0].factors.size() + right.terms()[0].factors.size() >
      limits::factors_in_a_term) {
    fail("a product of dimensions is over the limit of {} factors", limits::factors_in_a_term);
  }
}

std::string operand_text(const Dim &dim) {
  const bool is_simple = dim.atom() != nullptr || dim.constant().value_or(-1) >= 0;
  return is_simple ? dim.text() : "(" + dim.text() + ")";
}

int64_t evaluate(const Atom &atom, const SymbolValues &symbols, const std::vector<int64_t> &axes) {
  if (atom.kind == Atom::Kind::axis) {
    return axes.at(atom.position);
  }
  if (atom.kind == Atom::Kind::symbol) {
    const auto found = symbols.find(atom.name);
    if (found == symbols.end()) {
      fail("the dimension '{}' has no value", atom.name);
    }
    return found->second;
  }
  const int64_t left = atom.left.evaluate(symbols, axes);
  const int64_t right = atom.right.evaluate(symbols, axes);
  if (atom.kind == Atom::Kind::quotient) {
    return floor_quotient(left, right);
  }
  return atom.kind == Atom::Kind::minimum ? std::min(left, right) : std::max(left, right);
}

Dim replace(const Factor &atom, const Dim::Replacement &replacement) {
  if (atom->kind == Atom::Kind::symbol || atom->kind == Atom::Kind::axis) {
    std::optional<Dim> replaced = replacement(*atom);
    return replaced ? std::move(*replaced) : frit::dim_of(Dim::Term{1, {atom}});
  }
  const Dim left = atom->left.replace(replacement);
  const Dim right = atom->right.replace(replacement);
  if (atom->kind == Atom::Kind::quotient) {
    return left / right;
  }
  return atom->kind == Atom::Kind::minimum ? min(left, right) : max(left, right);
}

}  // namespace

int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  if (divisor <= 0) {
    return 0;
  }
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

Dim binary_atom(Atom::Kind kind, const Dim &left, const Dim &right) {
  Atom atom{.kind = kind, .left = left, .right = right};
  atom.depth = 1 + std::max(depth_of(left), depth_of(right));
  const Range one = left.range();
  const Range two = right.range();
  if (kind == Atom::Kind::quotient) {
    atom.range = quotient_of(one, two);
    atom.text = fmt::format("({}/{})", operand_text(left), operand_text(right));
  } else if (kind == Atom::Kind::minimum) {
    atom.range = {std::min(one.min, two.min), std::min(one.max, two.max)};
    atom.text = fmt::format("min({}, {})", left.text(), right.text());
  } else {
    atom.range = {std::max(one.min, two.min), std::max(one.max, two.max)};
    atom.text = fmt::format("max({}, {})", left.text(), right.text());
  }
  return dim_of(std::move(atom));
}

Dim::Dim(int64_t value) {
  if (value != 0) {
    terms_.push_back({value, {}});
  }
}

Dim::Dim(std::vector<Term> terms) {
  for (Term &term : terms) {
    std::ranges::sort(term.factors, comes_before);
  }
  std::ranges::sort(terms, term_comes_before);
  for (Term &term : terms) {
    if (!terms_.empty() && same_factors(terms_.back(), term)) {
      terms_.back().coefficient = checked(Wide{terms_.back().coefficient} + term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Term &term) { return term.coefficient == 0; });
}

Dim Dim::symbol(const std::string &name, Range range) {
  if (range.min < 0 || range.min > range.max) {
    fail("the dimension '{}' cannot have the range {}..{}", name, range.min, range.max);
  }
  if (range.min == range.max) {
    return range.min;
  }
  return dim_of({.kind = Atom::Kind::symbol,
                 .name = name,
                 .range = range,
                 .depth = 1,
                 .text = spell_name(name)});
}

Dim Dim::axis(int position, const Dim &extent) {
  const int64_t largest = extent.range().max;
  if (largest <= 1) {
    return 0;
  }
  return dim_of({.kind = Atom::Kind::axis,
                 .position = position,
                 .left = extent,
                 .range = {0, is_infinite(largest) ? largest : largest - 1},
                 .depth = 1 + depth_of(extent),
                 .text = fmt::format("${}", position)});
}

std::optional<int64_t> Dim::constant() const {
  if (terms_.empty()) {
    return 0;
  }
  return terms_[0].factors.empty() ? std::optional(terms_[0].coefficient) : std::nullopt;
}

const Atom *Dim::atom() const {
  const bool is_atom =
      terms_.size() == 1 && terms_[0].coefficient == 1 && terms_[0].factors.size() == 1;
  return is_atom ? terms_[0].factors[0].get() : nullptr;
}

Range Dim::range() const {
  Range sum{0, 0};
  for (const Term &term : terms_) {
    Range product{term.coefficient, term.coefficient};
    for (const Factor &factor : term.factors) {
      product = product_of(product, factor->range);
    }
    sum = sum_of(sum, product);
  }
  return sum;
}

int64_t Dim::evaluate(const SymbolValues &symbols, const std::vector<int64_t> &axes) const {
  int64_t sum = 0;
  for (const Term &term : terms_) {
    int64_t product = term.coefficient;
    for (const Factor &factor : term.factors) {
      product = checked(Wide{product} * frit::evaluate(*factor, symbols, axes));
    }
    sum = checked(Wide{sum} + product);
  }
  return sum;
}

std::string Dim::text() const {
  std::string text;
  for (const Term &term : terms_) {
    const bool is_negative = term.coefficient < 0;
    if (!text.empty()) {
      text += is_negative ? " - " : " + ";
    } else if (is_negative) {
      text += "-";
    }
    std::string product = std::to_string(term.coefficient).substr(is_negative ? 1 : 0);
    for (const Factor &factor : term.factors) {
      product = product == "1" ? factor->text : product.append("*").append(factor->text);
    }
    text += product;
  }
  return text.empty() ? "0" : text;
}

void Dim::for_each_atom(const std::function<void(const Atom &)> &visit) const {
  for (const Term &term : terms_) {
    for (const Factor &factor : term.factors) {
      visit(*factor);
      factor->left.for_each_atom(visit);
      factor->right.for_each_atom(visit);
    }
  }
}

bool Dim::uses_axis(int position) const {
  bool found = false;
  for_each_atom([&](const Atom &atom) {
    found = found || (atom.kind == Atom::Kind::axis && atom.position == position);
  });
  return found;
}

Dim Dim::replace(const Replacement &replacement) const {
  Dim sum;
  for (const Term &term : terms_) {
    Dim product = term.coefficient;
    for (const Factor &factor : term.factors) {
      product = product * frit::replace(factor, replacement);
    }
    sum = sum + product;
  }
  return sum;
}

Dim Dim::substitute(const std::vector<Dim> &indices) const {
  return replace([&](const Atom &atom) {
    return atom.kind == Atom::Kind::axis ? std::optional(indices.at(atom.position)) : std::nullopt;
  });
}

bool Dim::operator==(const Dim &other) const {
  return std::ranges::equal(terms_, other.terms_, [](const Term &left, const Term &right) {
    return left.coefficient == right.coefficient && same_factors(left, right);
  });
}

Dim operator+(const Dim &left, const Dim &right) {
  std::vector<Dim::Term> terms = left.terms();
  terms.insert(terms.end(), right.terms().begin(), right.terms().end());
  return Dim(std::move(terms));
}

Dim operator-(const Dim &left, const Dim &right) {
  return left + -right;
}

Dim operator-(const Dim &value) {
  return value * -1;
}

Dim operator*(const Dim &left, const Dim &right) {
  check_product(left, right);
  std::vector<Dim::Term> terms;
  for (const Dim::Term &one : left.terms()) {
    for (const Dim::Term &two : right.terms()) {
      Dim::Term product{checked(Wide{one.coefficient} * two.coefficient), one.factors};
      product.factors.insert(product.factors.end(), two.factors.begin(), two.factors.end());
      terms.push_back(std::move(product));
    }
  }
  return Dim(std::move(terms));
}

Dim element_count(const Shape &shape) {
  Dim count = 1;
  for (const Dim &extent : shape) {
    count = count * extent;
  }
  return count;
}

std::optional<std::vector<int64_t>> static_extents(const Shape &shape) {
  std::vector<int64_t> extents;
  for (const Dim &extent : shape) {
    const auto value = extent.constant();
    if (!value) {
      return std::nullopt;
    }
    extents.push_back(*value);
  }
  return extents;
}

std::string text_of(const Shape &shape) {
  std::string text;
  for (const Dim &extent : shape) {
    text += (text.empty() ? "" : ", ") + extent.text();
  }
  return "[" + text + "]";
}

}  // namespace frit
