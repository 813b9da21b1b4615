#include "frontend/data_sizes.h"

#include <algorithm>
#include <functional>

#include "frontend/control_flow.h"
#include "frontend/extents.h"
#include "frontend/layers.h"
#include "frontend/value_bounds.h"
#include "ir/limits.h"
#include "ir/quote.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

Value number_of(const Array &array) {
  const Graph &graph = array.builder().graph();
  EntryNotes &notes = array.builder().notes();
  for (auto next = static_cast<Value>(notes.numbers.size()); next <= array.value(); ++next) {
    const Node node = with_operands(graph[next], notes.numbers);
    notes.numbers.push_back(
        node.op == Op::enter ? node.operands[0]
                             : notes.numbers_by_key.try_emplace(key_of(node), next).first->second);
  }
  return notes.numbers[array.value()];
}

bool is_open(const EntryNotes &notes, Value region) {
  return region == outermost ||
         std::ranges::count(notes.open_regions, region, &EntryNotes::OpenRegion::region) > 0;
}

Array as_scalar(const Array &count) {
  if (is_float(count.type()) || element_count(count.shape()) != 1) {
    fail("a size must be one integer, but is {}", count.text());
  }
  return cast(reshape(count, {}), ElementType::i64);
}

bool only_a_call_can_compare(Builder &builder, const Dim &left, const Dim &right) {
  const bool is_trusted = builder.notes().source_checks_shapes && !(left - right).constant();
  return left != right &&
         (is_trusted || depends_on_data(builder, left) || depends_on_data(builder, right));
}

void require_fit(Builder &builder, const Dim &extent, const Dim &wanted, bool stretches) {
  const Dim fits = one_if_equal(extent, wanted);
  require(builder, stretches ? max(fits, one_if_equal(extent, 1)) : fits,
          fmt::format("the sizes {} and {} differ", extent.text(), wanted.text()));
}

Dim bound_size(const Array &count, const std::optional<Dim> &most, const std::string &stem,
               Attributes attributes) {
  Builder &builder = count.builder();
  EntryNotes &notes = builder.notes();
  const Array scalar = as_scalar(count);
  const Value number = number_of(scalar);
  if (const auto found = notes.sizes.find(number);
      found != notes.sizes.end() && is_open(notes, found->second.region)) {
    return found->second.symbol;
  }
  Range range = value_bounds(builder.graph(), scalar.value());
  range.max = std::min(range.max, most ? most->range().max : Range::unbounded);
  range = {std::clamp<int64_t>(range.min, 0, limits::tensor_elements),
           range.max >= limits::tensor_elements ? Range::unbounded : range.max};
  const Array operand = entered(scalar);
  const Dim symbol = builder.data_dim(stem.empty() ? stem_of_layer(builder) : stem, range);
  attributes["defines"] = Shape{symbol};
  if (most) {
    attributes["most"] = *most;
  }
  builder.add(Op::bind, {operand}, attributes);
  notes.sizes[number] = {symbol,
                         notes.open_regions.empty() ? outermost : notes.open_regions.back().region};
  return symbol;
}

}  // namespace

std::string stem_of_layer(const Builder &builder) {
  std::string stem = "size";
  for (const char character : "_" + builder.layer_name()) {
    const char next = is_identifier_character(character) ? character : '_';
    if (next != '_' || stem.back() != '_') {
      stem += next;
    }
  }
  return stem.substr(0, stem.find_last_not_of('_') + 1);
}

Dim size_from(const Array &count, const std::optional<Dim> &most, const std::string &stem) {
  return bound_size(count, most, stem, {});
}

Dim hint_from(const Array &count, const Dim &most) {
  return bound_size(count, most, {}, {{"hint", Dim(1)}});
}

Dim number_from(const Array &number, std::string stem) {
  const Array scalar = as_scalar(number);
  const Range range = value_bounds(number.builder().graph(), scalar.value());
  if (range.min >= 0) {
    return size_from(scalar, {}, stem);
  }
  stem = stem.empty() ? stem_of_layer(number.builder()) : stem;
  const Dim below = size_from(maximum(-scalar, 0), {}, stem + "_below_zero");
  return range.max <= 0 ? -below : size_from(maximum(scalar, 0), {}, stem) - below;
}

bool depends_on_data(Builder &builder, const Dim &dim) {
  return !builder.notes().definers.empty() && names_any(dim, builder.notes().definers);
}

void require(Builder &builder, const Dim &condition, const std::string &message) {
  std::vector<Attributes> &requirements = builder.notes().requirements;
  const auto is_same = [&](const Attributes &other) {
    return std::get<Dim>(other.at("condition")) == condition;
  };
  if (condition.range().min <= 0 && std::ranges::none_of(requirements, is_same)) {
    requirements.push_back({{"condition", condition},
                            {"message", fmt::format("in layer '{}', for these data: {}",
                                                    builder.layer_name(), message)}});
  }
}

bool take_at_most(Builder &builder, const Dim &left, const Dim &right) {
  if (always_at_most(left, right)) {
    return true;
  }
  if (!only_a_call_can_compare(builder, left, right)) {
    return false;
  }
  require(builder, 1 - one_if_less(right, left),
          fmt::format("the size {} is under {}", right.text(), left.text()));
  return true;
}

bool take_as_equal(Builder &builder, const Dim &left, const Dim &right) {
  if (only_a_call_can_compare(builder, left, right)) {
    require_fit(builder, left, right, /*stretches=*/false);
    return true;
  }
  return left == right;
}

Array fitted(const Array &x, const Shape &shape, bool stretches) {
  const Shape own = x.shape();
  Shape extents = own;
  Indices indices = axes_of(own);
  for (int axis = std::max<int>(x.rank() - std::ssize(shape), 0); axis < x.rank(); ++axis) {
    const Dim &wanted = shape[shape.size() - own.size() + axis];
    if (only_a_call_can_compare(x.builder(), own[axis], wanted) && !(stretches && own[axis] == 1)) {
      require_fit(x.builder(), own[axis], wanted, stretches);
      extents[axis] = wanted;
      // Kernels may run before the check does.
      indices[axis] = max(min(Dim::axis(axis, wanted), own[axis] - 1), 0);
    }
  }
  return extents == own ? x : reindex(x, extents, indices);
}

Shape common_shape(Builder &builder, Shape left, Shape right) {
  for (auto one = left.rbegin(), other = right.rbegin();
       one != left.rend() && other != right.rend(); ++one, ++other) {
    if (*one != 1 && *other != 1 && only_a_call_can_compare(builder, *one, *other)) {
      const bool keeps_first = depends_on_data(builder, *other);
      require_fit(builder, keeps_first ? *other : *one, keeps_first ? *one : *other, true);
      *one = *other = Dim(keeps_first ? *one : *other);
    }
  }
  return broadcast_shapes(left, right);
}

std::vector<std::string> unbounded_sizes(Builder &builder, const Dim &extent) {
  const EntryNotes &notes = builder.notes();
  std::vector<std::string> stems;
  const std::function<void(const Dim &)> search = [&](const Dim &dim) {
    if (dim.range().max != Range::unbounded) {
      return;
    }
    dim.for_each_atom([&](const Atom &atom) {
      const auto definer = notes.definers.find(atom.name);
      if (definer == notes.definers.end() || atom.range.max != Range::unbounded) {
        return;
      }
      if (const Node &node = builder.graph()[definer->second]; node.attributes.contains("most")) {
        search(node.dim("most"));
      } else if (std::ranges::count(stems, notes.stems.at(atom.name)) == 0) {
        stems.push_back(notes.stems.at(atom.name));
      }
    });
  };
  search(extent);
  return stems;
}

void fail_on_unbounded(const std::string &name, const Array &output, int axis,
                       const std::string &stem) {
  fail(
      "the data decide axis {0} of output '{1}', {2}, and nothing in the model bounds it: give "
      "the dimension '{3}' a range, as in --dim {3}=0..4096",
      axis, name, output.text(), stem);
}

}  // namespace frit
