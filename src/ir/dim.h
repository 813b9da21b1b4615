#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace frit {

// Inclusive bounds. `unbounded` and its negation stand for the infinities.
struct Range {
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();

  int64_t min = 0;
  int64_t max = unbounded;

  bool operator==(const Range &) const = default;
};

struct Atom;
using SymbolValues = std::map<std::string, int64_t>;

// An integer expression: an extent over named symbols, or an index over a tensor's axes too.
//
// It is kept as a polynomial over atoms, so that equal expressions are nearly always equal as
// values. A remainder is `a - b * (a / b)`, which lets a split index cancel when it is rejoined.
// Arithmetic that overflows 64 bits throws an Error.
class Dim {
 public:
  struct Term {
    int64_t coefficient = 0;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Dim(int64_t value = 0);  // NOLINT(google-explicit-constructor)
  explicit Dim(std::vector<Term> terms);

  // A range of one value gives that constant.
  static Dim symbol(const std::string &name, Range range);
  // The index along axis `position`, in [0, extent). It prints as `$position`.
  static Dim axis(int position, const Dim &extent);

  const std::vector<Term> &terms() const { return terms_; }
  std::optional<int64_t> constant() const;
  // The atom, when the expression is one atom and nothing else.
  const Atom *atom() const;
  // Bounds that hold for certain, and may be loose.
  Range range() const;
  int64_t evaluate(const SymbolValues &symbols, const std::vector<int64_t> &axes = {}) const;
  std::string text() const;

  // Visits every atom, nested ones too.
  void for_each_atom(const std::function<void(const Atom &)> &visit) const;
  bool uses_axis(int position) const;
  // Replaces each symbol and axis by what `replacement` gives for it, if anything, and simplifies.
  using Replacement = std::function<std::optional<Dim>(const Atom &)>;
  Dim replace(const Replacement &replacement) const;
  // Replaces each `$k` by `indices[k]`, and simplifies.
  Dim substitute(const std::vector<Dim> &indices) const;

  bool operator==(const Dim &other) const;

 private:
  std::vector<Term> terms_;
};

struct Atom {
  enum class Kind : uint8_t { symbol, axis, quotient, minimum, maximum };

  Kind kind = Kind::symbol;
  std::string name;  // of a symbol
  int position = 0;  // of an axis
  Dim left;          // an operand, or an axis's extent
  Dim right;
  Range range;
  int depth = 0;     // greater than that of every atom inside it
  std::string text;  // its printed form, which orders atoms and identifies them
};

Dim operator+(const Dim &left, const Dim &right);
Dim operator-(const Dim &left, const Dim &right);
Dim operator-(const Dim &value);
Dim operator*(const Dim &left, const Dim &right);
// Rounds down. The divisor must not be negative; one that is 0 at run time gives 0.
Dim operator/(const Dim &dividend, const Dim &divisor);
Dim operator%(const Dim &dividend, const Dim &divisor);
Dim ceil_divide(const Dim &dividend, const Dim &divisor);
Dim min(const Dim &left, const Dim &right);
Dim max(const Dim &left, const Dim &right);

// True only if `left <= right` for every value of the symbols and axes. False means "not proved".
bool always_at_most(const Dim &left, const Dim &right);
// True only if `divisor` divides `value` for every value of the symbols and axes.
bool always_divides(const Dim &divisor, const Dim &value);

using Shape = std::vector<Dim>;

Dim element_count(const Shape &shape);
// The extents, when none is symbolic.
std::optional<std::vector<int64_t>> static_extents(const Shape &shape);
// "[batch, 2*seq, 384]"
std::string text_of(const Shape &shape);

}  // namespace frit
