#include "frontend/control_flow.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "frontend/data_sizes.h"
#include "frontend/extents.h"
#include "frontend/layers.h"
#include "frontend/unread_checks.h"
#include "ir/collectives.h"

namespace frit {
namespace {

Dim position(size_t index) {
  return static_cast<int64_t>(index);
}

// Nodes can enter it for as long as this lives.
class Region {
 public:
  Region(Builder &builder, Attributes attributes, const std::optional<Dim> &step = {})
      : builder_(builder), start_(builder), node_(add_node(builder, std::move(attributes))) {
    builder.notes().open_regions.push_back({node_.value(), step});
  }
  Region(const Region &) = delete;
  Region &operator=(const Region &) = delete;
  ~Region() {
    builder_.notes().open_regions.pop_back();
    abandon(builder_, start_, Mark(builder_));
  }

  const Array &node() const { return node_; }

  // Whether an extent has a value only within it.
  bool confines(const Dim &extent) const {
    return names_any(extent, builder_.notes().definers, node_.value());
  }

  // Adds its requirements. If it has checks, it gives one more result, which keeps those.
  std::optional<Array> close(const Arrays &results) const {
    const std::vector<Attributes> &requirements = builder_.notes().requirements;
    for (size_t index = start_.requirements; index < requirements.size(); ++index) {
      builder_.add(Op::require, {node_}, requirements[index]);
    }
    return keep_unread_checks(builder_, start_.nodes, results);
  }

 private:
  static Array add_node(Builder &builder, Attributes attributes) {
    const auto &open = builder.notes().open_regions;
    attributes["number"] = Dim(builder.graph().size());
    return builder.add(Op::region,
                       open.empty() ? Arrays() : Arrays{builder.array(open.back().region)},
                       std::move(attributes));
  }

  Builder &builder_;
  Mark start_;
  Array node_;
};

Array add_shaped(Op op, const Arrays &operands, size_t index, ElementType type,
                 const Shape &shape) {
  Builder &builder = operands.front().builder();
  std::vector<Value> values(operands.size());
  std::ranges::transform(operands, values.begin(), &Array::value);
  return builder.array(builder.graph().add(
      {op, type, shape, values, {{"index", position(index)}}, builder.layer_name()}));
}

// Nothing reads this check, so the region around it keeps it, and with it the loop or the branch.
void keep_alive(const Array &owner, size_t index) {
  const Array has_passed = add_shaped(Op::result, {owner}, index, ElementType::boolean, {});
  check(has_passed, has_passed, Fault::assertion);
}

void check_alike(const Arrays &first, const Arrays &second, std::string_view role) {
  if (first.size() != second.size()) {
    fail("it has {} {}s or {}", first.size(), role, second.size());
  }
  for (size_t index = 0; index < first.size(); ++index) {
    if (first[index].type() != second[index].type() ||
        first[index].rank() != second[index].rank()) {
      fail("{} {} is {} or {}", role, index, first[index].text(), second[index].text());
    }
  }
}

void append(Arrays &list, const Arrays &more) {
  list.insert(list.end(), more.begin(), more.end());
}

class LoopBuilder {
 public:
  LoopBuilder(Builder &builder, const Arrays &initial, const std::optional<Dim> &count,
              const Dim &goes_on)
      : builder_(builder), initial_(initial), count_(count), goes_on_(goes_on) {}

  // Nothing if it has learnt that an extent changes, and must be called again.
  std::optional<Arrays> attempt(const LoopBody &body) {
    const std::vector<Shape> shapes = declare_symbols();
    const Dim step = symbols_[1];
    Arrays operands;
    StepResults results;
    std::optional<Array> has_passed;
    {
      const Region region(builder_, {{"defines", symbols_}, {"initial", first_values()}}, step);
      Arrays carried;
      for (size_t index = 0; index < initial_.size(); ++index) {
        carried.push_back(add_shaped(Op::carry, {initial_[index], region.node()}, index,
                                     initial_[index].type(), shapes[index]));
      }
      results = body(step, carried);
      check_alike(carried, results.carried, "carried value");
      if (learn_changes(region, shapes, results.carried)) {
        return std::nullopt;
      }
      check_rows(region, results.rows);
      Arrays given = results.carried;
      append(given, results.rows);
      if (has_passed = region.close(given); has_passed) {
        const Array start = builder_.filled(ElementType::boolean, {}, 1);
        carried.push_back(
            add_shaped(Op::carry, {start, region.node()}, carried.size(), start.type(), {}));
        results.carried.push_back(*has_passed);
      }
      operands = {region.node()};
      append(operands, carried);
      append(operands, results.carried);
      append(operands, results.rows);
    }
    return finish(operands, shapes, results, has_passed.has_value());
  }

 private:
  using Axis = std::pair<size_t, int>;  // of a carried array

  // Those of the condition, the step, and each extent that changes freely. Gives the carried
  // shapes.
  std::vector<Shape> declare_symbols() {
    const std::string stem = stem_of_layer(builder_);
    stems_ = {stem + "_goes_on", stem};
    ranges_ = {{0, 1}, {0, count_ ? count_->range().max : Range::unbounded}};
    for (const auto &[axis, growth] : changes_) {
      if (!growth) {
        stems_.push_back(fmt::format("{}_{}_{}", stem, axis.first, axis.second));
        ranges_.emplace_back();
      }
    }
    symbols_ = new_symbols();
    std::vector<Shape> shapes(initial_.size());
    std::ranges::transform(initial_, shapes.begin(), &Array::shape);
    auto free = symbols_.begin() + 2;
    for (const auto &[axis, growth] : changes_) {
      Dim &extent = shapes[axis.first][axis.second];
      extent = growth ? extent + *growth * symbols_[1] : *free++;
    }
    return shapes;
  }

  Shape new_symbols() const {
    Shape symbols;
    for (size_t index = 0; index < stems_.size(); ++index) {
      symbols.push_back(builder_.data_dim(stems_[index], ranges_[index], /*may_raise_min=*/false));
    }
    return symbols;
  }

  // The value of each symbol before a step, at which the loop carries these arrays.
  Shape values_at(const Dim &step, const Dim &goes_on, const Arrays &carried) const {
    Shape values = {count_ ? min(goes_on, one_if_less(step, *count_)) : goes_on, step};
    for (const auto &[axis, growth] : changes_) {
      if (!growth) {
        values.push_back(carried[axis.first].extent(axis.second));
      }
    }
    return values;
  }

  Shape first_values() const { return values_at(0, goes_on_, initial_); }

  // An extent is first taken to stay, then to grow evenly, and at last to change freely.
  bool learn_changes(const Region &region, const std::vector<Shape> &shapes, const Arrays &next) {
    bool has_learnt = false;
    for (size_t index = 0; index < next.size(); ++index) {
      for (int axis = 0; axis < next[index].rank(); ++axis) {
        const Dim growth = next[index].extent(axis) - shapes[index][axis];
        const auto known = changes_.find({index, axis});
        if (known == changes_.end() && growth != 0) {
          const bool is_even = !region.confines(growth) && always_at_most(0, growth);
          changes_[{index, axis}] = is_even ? std::optional(growth) : std::nullopt;
          has_learnt = true;
        } else if (known != changes_.end() && known->second && *known->second != growth) {
          known->second.reset();
          has_learnt = true;
        }
      }
    }
    return has_learnt;
  }

  static void check_rows(const Region &region, const Arrays &rows) {
    for (const Array &row : rows) {
      if (std::ranges::any_of(row.shape(), [&](const Dim &dim) { return region.confines(dim); })) {
        fail("it collects {}, whose shape may change from step to step", row.text());
      }
    }
  }

  Arrays finish(const Arrays &operands, std::vector<Shape> shapes, const StepResults &results,
                bool has_checks) const {
    const Shape last = new_symbols();
    const Array node =
        builder_.add(Op::loop, operands,
                     {{"carries", position(results.carried.size())},
                      {"next", values_at(symbols_[1] + 1, results.goes_on, results.carried)},
                      {"defines", last}});
    const bool is_counted = count_ && goes_on_ == 1 && results.goes_on == 1;
    const Dim steps = is_counted ? *count_ : last[1];
    const auto at_end = [&](const Atom &atom) -> std::optional<Dim> {
      for (size_t index = 1; index < symbols_.size(); ++index) {
        if (symbols_[index].atom()->name == atom.name) {
          return index == 1 ? steps : last[index];
        }
      }
      return std::nullopt;
    };
    Arrays given;
    for (size_t index = 0; index < shapes.size(); ++index) {
      for (Dim &extent : shapes[index]) {
        extent = extent.replace(at_end);
      }
      given.push_back(add_shaped(Op::result, {node}, index, initial_[index].type(), shapes[index]));
    }
    if (has_checks) {
      keep_alive(node, shapes.size());
    }
    for (size_t index = 0; index < results.rows.size(); ++index) {
      const Array &row = results.rows[index];
      given.push_back(add_shaped(Op::result, {node}, results.carried.size() + index, row.type(),
                                 joined({{steps}, row.shape()})));
    }
    return given;
  }

  Builder &builder_;
  const Arrays &initial_;
  std::optional<Dim> count_;
  Dim goes_on_;
  std::map<Axis, std::optional<Dim>> changes_;  // by how much each step, if that is always the same
  std::vector<std::string> stems_;
  std::vector<Range> ranges_;
  Shape symbols_;
};

}  // namespace

Array collective(const Array &x, const std::string &operation, const std::string &combine,
                 int64_t rank, int64_t ranks, int64_t root, bool regroups) {
  Builder &builder = x.builder();
  Attributes attributes = {{"operation", operation}, {"combine", combine},
                           {"rank", Dim(rank)},      {"ranks", Dim(ranks)},
                           {"root", Dim(root)},      {"number", Dim(builder.graph().size())}};
  if (regroups) {
    attributes["regroups"] = Dim(1);
  }
  const Array started = builder.add(Op::collective, {x}, attributes);
  const Shape shape =
      collective_shape(builder.graph()[started.value()], builder.graph()[x.value()]);
  return add_shaped(Op::result, {builder.add(Op::wait, {started})}, 0, x.type(), shape);
}

Array entered(const Array &x) {
  Builder &builder = x.builder();
  const auto &open = builder.notes().open_regions;
  return open.empty() ? x : builder.add(Op::enter, {x, builder.array(open.back().region)});
}

Arrays branch(Builder &builder, const Dim &condition, const std::function<Arrays()> &if_true,
              const std::function<Arrays()> &if_false) {
  if (const std::optional<int64_t> known = condition.constant()) {
    return *known != 0 ? if_true() : if_false();
  }
  Arrays operands;
  std::array<Arrays, 2> sides;
  std::array<std::optional<Array>, 2> has_passed;
  for (const int side : {0, 1}) {
    const Region region(builder, {});
    operands.push_back(region.node());
    sides[side] = side == 0 ? if_true() : if_false();
    has_passed[side] = region.close(sides[side]);
  }
  check_alike(sides[0], sides[1], "output");

  const bool has_checks = has_passed[0] || has_passed[1];
  for (const int side : {0, 1}) {
    append(operands, sides[side]);
    if (has_checks) {
      operands.push_back(has_passed[side].value_or(builder.filled(ElementType::boolean, {}, 1)));
    }
  }

  const Arrays &given = sides[0];
  std::vector<Shape> shapes(given.size());
  std::array<Shape, 2> sizes;
  Shape symbols;
  for (size_t index = 0; index < given.size(); ++index) {
    shapes[index] = given[index].shape();
    for (int axis = 0; axis < given[index].rank(); ++axis) {
      Dim &extent = shapes[index][axis];
      if (const Dim other = sides[1][index].extent(axis); other != extent) {
        sizes[0].push_back(extent);
        sizes[1].push_back(other);
        const Range range = {std::max<int64_t>(std::min(extent.range().min, other.range().min), 0),
                             std::max(extent.range().max, other.range().max)};
        extent = symbols.emplace_back(
            builder.data_dim(fmt::format("{}_{}_{}", stem_of_layer(builder), index, axis), range));
      }
    }
  }
  const Array node = builder.add(Op::branch, operands,
                                 {{"condition", condition},
                                  {"defines", symbols},
                                  {"then", sizes[0]},
                                  {"otherwise", sizes[1]}});
  Arrays results;
  for (size_t index = 0; index < given.size(); ++index) {
    results.push_back(add_shaped(Op::result, {node}, index, given[index].type(), shapes[index]));
  }
  if (has_checks) {
    keep_alive(node, given.size());
  }
  return results;
}

Arrays loop(Builder &builder, const Arrays &initial, const std::optional<Dim> &count,
            const LoopBody &body, const Dim &goes_on) {
  if (count == Dim(1) && goes_on == 1) {
    auto [results, rows, unused] = body(0, initial);
    for (const Array &row : rows) {
      results.push_back(reshape(row, joined({{1}, row.shape()})));
    }
    return results;
  }
  LoopBuilder loop(builder, initial, count, goes_on);
  for (;;) {
    if (std::optional<Arrays> results = loop.attempt(body)) {
      return *results;
    }
  }
}

Array at_step(const Array &sequence, const Dim &step) {
  const Shape shape = subshape(sequence.shape(), 1, sequence.rank());
  return reindex(sequence, shape,
                 joined({{max(min(step, sequence.extent(0) - 1), 0)}, axes_of(shape)}));
}

Mark::Mark(Builder &builder)
    : nodes(builder.graph().size()), requirements(builder.notes().requirements.size()) {}

void abandon(Builder &builder, const Mark &first, const Mark &last) {
  EntryNotes &notes = builder.notes();
  notes.settled.emplace_back(first.nodes, last.nodes);
  const auto start = notes.requirements.begin();
  notes.requirements.erase(start + static_cast<ptrdiff_t>(first.requirements),
                           start + static_cast<ptrdiff_t>(last.requirements));
}

}  // namespace frit
