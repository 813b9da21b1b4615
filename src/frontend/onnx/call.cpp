#include "frontend/onnx/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include "frontend/data_sizes.h"

namespace frit::onnx {

bool Call::wants_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

bool Call::has_input(size_t index) const {
  return index < node_.inputs.size() && !node_.inputs[index].empty();
}

Array Call::input(size_t index) const {
  if (!has_input(index)) {
    fail("input {} is missing", index);
  }
  return scope_.value_of(node_.inputs[index]);
}

std::optional<Array> Call::optional_input(size_t index) const {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Array Call::indices(size_t index, const Dim &extent) const {
  const Array given = input(index);
  return checked(given, less_equal(0, given) & less(given, builder().iota({}, extent)),
                 Fault::index);
}

Array Call::checked(const Array &x, const Array &condition, Fault fault) const {
  const std::optional<Numbers> known = scope_.numbers_of(condition);
  if (known && std::ranges::count(*known, Number(Dim(1))) == std::ssize(*known)) {
    return x;
  }
  return check(x, condition, fault);
}

std::vector<Array> Call::inputs_of_one_type(size_t first) const {
  std::vector<Array> arrays = {input(first)};
  for (size_t index = first + 1; index < node_.inputs.size(); ++index) {
    if (has_input(index)) {
      arrays.push_back(input(index));
    }
    if (arrays.back().type() != arrays.front().type()) {
      fail("its inputs must have one type, but are {} and {}", arrays.front().text(),
           arrays.back().text());
    }
  }
  return arrays;
}

bool Call::is_known(size_t index) const {
  return has_input(index) && scope_.numbers_of(input(index));
}

Numbers Call::known_numbers(size_t index) const {
  const Array array = input(index);
  if (array.rank() > 1) {
    fail("input {} must be a number or a list, but is {}", index, array.text());
  }
  if (std::optional<Numbers> numbers = scope_.numbers_of(array)) {
    return *numbers;
  }
  fail_on_unknown(fmt::format("input {} ('{}')", index, node_.inputs[index]), array);
}

Number Call::known_number(size_t index) const {
  const Numbers numbers = known_numbers(index);
  if (numbers.size() != 1) {
    fail("input {} must be one number, but is {}", index, input(index).text());
  }
  return numbers[0];
}

std::vector<int64_t> Call::known_integers(size_t index) const {
  known_numbers(index);
  const Shape given = dims(index);
  if (auto integers = static_extents(given)) {
    return *integers;
  }
  fail("input {} must be constant, but is {}", index, text_of(given));
}

int64_t Call::known_integer(size_t index) const {
  known_number(index);
  return known_integers(index).front();
}

std::vector<Call::Size> Call::sizes(size_t index) const {
  const Array list = input(index);
  if (!is_integer(list.type())) {
    fail("input {} must hold integers, but is {}", index, list.text());
  }
  std::vector<Size> sizes;
  const std::optional<int64_t> count = element_count(list.shape()).constant();
  if (is_known(index) || list.rank() > 1 || !count || *count > KnownValues::max_elements) {
    for (const Number &number : known_numbers(index)) {
      sizes.emplace_back(std::get<Dim>(number));
    }
    return sizes;
  }
  for (int64_t position = 0; position < *count; ++position) {
    const Element element = scope_.translation().known.element(list.value(), position);
    if (const auto *origin = std::get_if<Origin>(&element)) {
      const Array source = builder().array(origin->value);
      sizes.emplace_back(reindex(source, {}, unflatten(origin->position, source.shape())));
    } else {
      sizes.emplace_back(std::get<Dim>(std::get<Number>(element)));
    }
  }
  return sizes;
}

std::string Call::stem_of(size_t index, size_t position) const {
  const std::string stem = stem_of_layer(builder());
  return element_count(input(index).shape()) == 1 ? stem : fmt::format("{}_{}", stem, position);
}

Shape Call::dims(size_t index) const {
  Shape dims;
  for (const Size &size : sizes(index)) {
    const auto *unknown = std::get_if<Array>(&size);
    dims.push_back(unknown != nullptr ? number_from(*unknown, stem_of(index, dims.size()))
                                      : std::get<Dim>(size));
  }
  return dims;
}

Shape Call::extents(size_t index) const {
  Shape extents;
  for (const Size &size : sizes(index)) {
    if (const auto *unknown = std::get_if<Array>(&size)) {
      extents.push_back(size_from(*unknown, {}, stem_of(index, extents.size())));
      continue;
    }
    const Dim &dim = std::get<Dim>(size);
    if (dim.range().max < 0) {
      fail("input {} must not be negative, but is {}", index, text_of(dims(index)));
    }
    take_at_most(builder(), 0, dim);
    extents.push_back(max(dim, 0));
  }
  return extents;
}

Dim Call::extent(size_t index) const {
  if (element_count(input(index).shape()) != 1) {
    fail("input {} must be one number, but is {}", index, input(index).text());
  }
  return extents(index).front();
}

std::optional<Shape> Call::dims(const std::string &name, int64_t moved, size_t index) {
  if (opset() >= moved) {
    return has_input(index) ? std::optional(dims(index)) : std::nullopt;
  }
  if (has_input(index)) {
    fail("'{}' is an attribute at opset {}, but is given as an input", name, opset());
  }
  const auto integers = find<std::vector<int64_t>>(name);
  return integers ? std::optional(Shape(integers->begin(), integers->end())) : std::nullopt;
}

std::optional<Axes> Call::axes(int64_t moved, size_t index) {
  if (opset() >= moved && has_input(index)) {
    known_numbers(index);
  }
  const std::optional<Shape> given = dims("axes", moved, index);
  if (given && !static_extents(*given)) {
    fail("axes must be constant, but are {}", text_of(*given));
  }
  return given ? static_extents(*given) : std::nullopt;
}

int64_t Call::integer(const std::string &name, int64_t otherwise) {
  return find<int64_t>(name).value_or(otherwise);
}

int64_t Call::positive_integer(const std::string &name) {
  const auto value = required<int64_t>(name);
  if (value < 1) {
    fail("its {} must be positive, but is {}", name, value);
  }
  return value;
}

bool Call::flag(const std::string &name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

double Call::real(const std::string &name, double otherwise) {
  return find<double>(name).value_or(otherwise);
}

std::vector<int64_t> Call::integers(const std::string &name) {
  return find<std::vector<int64_t>>(name).value_or(std::vector<int64_t>());
}

std::string Call::choice(const std::string &name, const std::vector<std::string> &choices) {
  std::string chosen = find<std::string>(name).value_or(choices.front());
  if (std::ranges::count(choices, chosen) == 0) {
    fail("attribute '{}' is '{}', but must be one of {}", name, chosen, fmt::join(choices, ", "));
  }
  return chosen;
}

void Call::refuse_unread_attributes() const {
  for (const auto &[name, attribute] : node_.attributes) {
    if (!read_.contains(name)) {
      fail("it has no attribute '{}' at opset {}", name, opset());
    }
  }
}

const Attribute *Call::read(const std::string &name) {
  read_.insert(name);
  const auto found = node_.attributes.find(name);
  return found != node_.attributes.end() ? &found->second : nullptr;
}

void Call::fail_on_kind(const std::string &name, const Attribute &actual,
                        const Attribute &expected) {
  if (const auto *unsupported = std::get_if<Unsupported>(&actual)) {
    fail("attribute '{}': {}", name, unsupported->reason);
  }
  constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kinds = {
      "",           "an integer",         "a float",
      "a string",   "a list of integers", "a list of floats",
      "a tensor",   "a list of strings",  "a graph",
      "a reference"};
  fail("attribute '{}' must be {}, but is {}", name, kinds[expected.index()],
       kinds[actual.index()]);
}

}  // namespace frit::onnx
