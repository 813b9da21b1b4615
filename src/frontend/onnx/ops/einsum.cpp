#include <algorithm>
#include <cctype>
#include <map>
#include <string_view>

#include "frontend/extents.h"
#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// One an axis. A letter is its code, and the axes of an ellipsis count back from -1.
using Labels = std::vector<int>;

bool has(const Labels &labels, int label) {
  return std::ranges::count(labels, label) > 0;
}

Labels operator+(Labels left, const Labels &right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

// An ellipsis stands for `spare` axes.
Labels labels_of(std::string_view text, int spare) {
  Labels labels;
  const size_t dots = text.find("...");
  for (size_t position = 0; position < text.size(); ++position) {
    if (position == dots) {
      for (int label = -spare; label < 0; ++label) {
        labels.push_back(label);
      }
      position += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[position])) != 0) {
      labels.push_back(text[position]);
    } else {
      fail("the term '{}' must be letters, with at most one ellipsis", text);
    }
  }
  return labels;
}

// An array whose axes have distinct labels.
struct Term {
  Array values;
  Labels labels;

  Shape extents(const Labels &wanted) const {
    Shape shape;
    for (const int64_t axis : axes(wanted)) {
      shape.push_back(values.extent(axis));
    }
    return shape;
  }

  Axes axes(const Labels &wanted) const {
    Axes axes;
    for (const int label : wanted) {
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    }
    return axes;
  }

  // Its labels that are among `others`, or those that are not.
  Labels among(const Labels &others, bool is_among = true) const {
    Labels kept = labels;
    std::erase_if(kept, [&](int label) { return has(others, label) != is_among; });
    return kept;
  }

  Term summed_but_for(const Labels &needed) const {
    return {reduce(Op::add, values, axes(among(needed, false))), among(needed)};
  }

  Array as_matrices(const Labels &batch, const Labels &rows, const Labels &columns) const {
    return reshape(
        transpose(values, axes(batch + rows + columns)),
        joined({extents(batch), {element_count(extents(rows)), element_count(extents(columns))}}));
  }
};

// A repeated label takes a diagonal, and an extent of 1 broadcasts.
Term term_of(const Array &x, const Labels &labels, const std::map<int, Dim> &extents) {
  Term term = {x, {}};
  Shape shape;
  for (const int label : labels) {
    if (!has(term.labels, label)) {
      term.labels.push_back(label);
      shape.push_back(extents.at(label));
    }
  }
  Indices indices;
  for (const int64_t axis : term.axes(labels)) {
    indices.push_back(x.extent(std::ssize(indices)) == 1 ? 0 : axes_of(shape)[axis]);
  }
  term.values = reindex(x, shape, indices);
  return term;
}

Term product_of(const Term &first, const Term &second, const Labels &needed) {
  const Term left = first.summed_but_for(needed + second.labels);
  const Term right = second.summed_but_for(needed + first.labels);
  const Labels depth = left.among(needed, false);
  const Labels rows = left.among(right.labels, false);
  const Labels columns = right.among(left.labels, false);
  const Labels batch = left.among(depth + rows, false);
  const Array left_matrices = left.as_matrices(batch, rows, depth);
  const Array right_matrices = right.as_matrices(batch, depth, columns);
  const Array product =
      depth.empty() ? left_matrices * right_matrices : matmul(left_matrices, right_matrices);
  return {reshape(product, joined({left.extents(batch + rows), right.extents(columns)})),
          batch + rows + columns};
}

std::vector<Labels> input_labels(std::string_view text, const std::vector<Array> &inputs) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(inputs)) {
    fail("'{}' must have one term for each of {} inputs", text, inputs.size());
  }
  std::vector<Labels> terms;
  for (const Array &input : inputs) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    terms.push_back(labels_of(term, input.rank() - static_cast<int>(labels_of(term, 0).size())));
    if (std::ssize(terms.back()) != input.rank()) {
      fail("the term '{}' does not fit {}", term, input.text());
    }
  }
  return terms;
}

// With no arrow, the output has the ellipsis, and then the letters that appear once.
Labels output_labels(std::string_view equation, const Labels &every) {
  std::map<int, int> counts;
  for (const int label : every) {
    ++counts[label];
  }
  Labels labels;
  const size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) {
    for (const auto &[label, count] : counts) {
      if (label < 0 || count == 1) {
        labels.push_back(label);
      }
    }
    return labels;
  }
  labels = labels_of(equation.substr(arrow + 2), counts.empty() ? 0 : -counts.begin()->first);
  for (const int label : labels) {
    if (counts.erase(label) == 0) {
      fail("the output of '{}' has a letter twice, or one that no input has", equation);
    }
  }
  return labels;
}

Results import_einsum(Call &call) {
  // Finding what later terms need takes time that grows as the square of this.
  constexpr size_t max_terms = 64;
  const std::vector<Array> inputs = call.inputs_of_one_type();
  if (inputs.size() > max_terms) {
    fail("it has {} inputs, but takes at most {}", inputs.size(), max_terms);
  }
  auto equation = call.required<std::string>("equation");
  std::erase(equation, ' ');
  const std::vector<Labels> labels = input_labels(equation.substr(0, equation.find("->")), inputs);
  std::map<int, Dim> extents;
  Labels every;
  for (size_t index = 0; index < inputs.size(); ++index) {
    every = every + labels[index];
    for (int axis = 0; axis < inputs[index].rank(); ++axis) {
      Dim &extent = extents.emplace(labels[index][axis], 1).first->second;
      extent = broadcast_shapes({extent}, {inputs[index].extent(axis)}).front();
    }
  }
  const Labels output = output_labels(equation, every);
  Term result = term_of(inputs[0], labels[0], extents);
  for (size_t index = 1; index < inputs.size(); ++index) {
    Labels needed = output;
    for (size_t later = index + 1; later < inputs.size(); ++later) {
      needed = needed + labels[later];
    }
    result = product_of(result, term_of(inputs[index], labels[index], extents), needed);
  }
  result = result.summed_but_for(output);
  return {transpose(result.values, result.axes(output))};
}

}  // namespace

Importers einsum_importers() {
  return {{"Einsum", 12, Importer::any_number, import_einsum}};
}

}  // namespace frit::onnx
