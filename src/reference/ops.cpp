#include "reference/ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <optional>

#include "ir/score_function.h"
#include "ir/score_ops.h"
#include "reference/interpreter.h"
#include "reference/scalars.h"

namespace frit::reference {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

using Row = std::vector<double>;

Index with(Index index, size_t axis, int64_t position) {
  index[axis] = position;
  return index;
}

Index with_last(const Index &index, int64_t position) {
  return with(index, index.size() - 1, position);
}

// Nothing for "replace".
std::optional<Op> combiner(const Node &node) {
  return op_named(node.text("combine"));
}

Op fold_op(const Node &node) {
  if (const auto op = combiner(node)) {
    return *op;
  }
  fail("{} cannot combine with \"{}\"", name_of(node.op), node.text("combine"));
}

int64_t checked_index(const Element &element, int64_t extent) {
  const int64_t index = element.integer;
  if (index < -extent || index >= extent) {
    throw CallFault(fmt::format("index {} is out of range for an extent of {}", index, extent));
  }
  return index < 0 ? index + extent : index;
}

void map(const Call &call, Array &result) {
  const Op op = call.node.op;
  for (size_t position = 0; position < result.elements.size(); ++position) {
    const Element first = call[0].elements[position];
    const Element last = call.operands.back()->elements[position];
    if (op == Op::select) {
      result.elements[position] = first.integer != 0 ? call[1].elements[position] : last;
    } else if (op == Op::check) {
      if (last.integer == 0) {
        throw CallFault(fmt::format("a check of the kind '{}' fails", call.node.text("fault")));
      }
      result.elements[position] = first;
    } else if (op == Op::cast) {
      result.elements[position] = convert(first, call[0].type, result.type);
    } else if (op == Op::bitcast) {
      result.elements[position] = reinterpret(first, call[0].type, result.type);
    } else {
      result.elements[position] = apply(op, call[0].type, first, last);
    }
  }
}

void reindex(const Call &call, Array &result) {
  const Shape &indices = call.node.dims("indices");
  for_each_index(result.extents, [&](const Index &index) {
    result[index] = call[0][call.evaluate(indices, index)];
  });
}

void iota(const Call &call, Array &result) {
  const Dim &value = call.node.dim("value");
  for_each_index(result.extents, [&](const Index &index) {
    result[index].integer = value.evaluate(call.symbols, index);
  });
}

void pad(const Call &call, Array &result) {
  const Index before = call.evaluate(call.node.dims("before"));
  for_each_index(result.extents, [&](const Index &index) {
    Index source = index;
    for (size_t axis = 0; axis < source.size(); ++axis) {
      source[axis] -= before[axis];
    }
    result[index] = call[0].contains(source) ? call[0][source] : call[1].elements[0];
  });
}

void concat(const Call &call, Array &result) {
  const size_t axis = call.node.integer("axis");
  int64_t start = 0;
  for (const Array *part : call.operands) {
    for_each_index(part->extents, [&](const Index &index) {
      result[with(index, axis, start + index[axis])] = (*part)[index];
    });
    start += part->extents[axis];
  }
}

void gather(const Call &call, Array &result) {
  const size_t axis = call.node.integer("axis");
  for_each_index(result.extents, [&](const Index &index) {
    const int64_t position = checked_index(call[1][index], call[0].extents[axis]);
    result[index] = call[0][with(index, axis, position)];
  });
}

void scatter(const Call &call, Array &result) {
  const size_t axis = call.node.integer("axis");
  const std::optional<Op> combine = combiner(call.node);
  result.elements = call[0].elements;
  for_each_index(call[1].extents, [&](const Index &index) {
    const int64_t position = checked_index(call[1][index], result.extents[axis]);
    Element &target = result[with(index, axis, position)];
    target = combine ? apply(*combine, result.type, target, call[2][index]) : call[2][index];
  });
}

void reduce(const Call &call, Array &result) {
  const Op combine = fold_op(call.node);
  auto next = call[0].elements.begin();
  for (Element &total : result.elements) {
    total = identity_of(combine, result.type);
    for (int64_t step = 0; step < call[0].extents.back(); ++step) {
      total = apply(combine, result.type, total, *next++);
    }
  }
}

int64_t segment_of(const Call &call) {
  const bool has_segments = call.node.attributes.contains("segment");
  return has_segments ? call.node.integer("segment") : call[0].extents.back();
}

void scan(const Call &call, Array &result) {
  const Op combine = fold_op(call.node);
  const int64_t segment = segment_of(call);
  Element total;
  for_each_index(result.extents, [&](const Index &index) {
    const Element element = call[0][index];
    total = index.back() % segment == 0 ? element : apply(combine, result.type, total, element);
    result[index] = total;
  });
}

// Where the windows of a pool or a convolution lie.
struct Windows {
  Index strides;
  Index dilations;
  Index before;

  explicit Windows(const Call &call)
      : strides(call.node.integers("strides")),
        dilations(call.node.integers("dilations")),
        before(call.evaluate(call.node.dims("before"))) {}

  // What the result's element `index` reads at `offset` of its window. It may lie in the padding.
  Index source(Index index, const Index &offset) const {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      index[axis + 1] =
          index[axis + 1] * strides[axis] + offset[axis] * dilations[axis] - before[axis];
    }
    return index;
  }
};

void pool(const Call &call, Array &result) {
  const Op combine = fold_op(call.node);
  const Windows windows(call);
  const Index window = call.node.integers("window");
  for_each_index(result.extents, [&](const Index &index) {
    Element total = identity_of(combine, result.type);
    for_each_index(window, [&](const Index &offset) {
      const Index source = windows.source(index, offset);
      if (call[0].contains(source)) {
        total = apply(combine, result.type, total, call[0][source]);
      }
    });
    result[index] = total;
  });
}

void convolution(const Call &call, Array &result) {
  const Windows windows(call);
  const Array &image = call[0];
  const Array &filters = call[1];
  const Index taps(filters.extents.begin(), filters.extents.end() - 1);
  const int64_t filters_a_group = filters.extents.back() / call.node.integer("groups");
  for_each_index(result.extents, [&](const Index &index) {
    const int64_t filter = index.back();
    const int64_t first_channel = filter / filters_a_group * taps.back();
    Element sum;
    for_each_index(taps, [&](Index tap) {
      const Index source = with_last(windows.source(index, tap), first_channel + tap.back());
      tap.push_back(filter);
      const Element pixel = image.contains(source) ? image[source] : Element();
      sum = apply(Op::add, result.type, sum, apply(Op::multiply, result.type, pixel, filters[tap]));
    });
    result[index] = sum;
  });
}

void matmul(const Call &call, Array &result) {
  const ElementType type = result.type;
  const size_t row_axis = result.extents.size() - 2;
  for_each_index(result.extents, [&](const Index &index) {
    Index left = index;
    Index right = index;
    Element sum;
    double squares = 0;
    for (int64_t step = 0; step < call[0].extents.back(); ++step) {
      left.back() = step;
      squares += call[0][left].real * call[0][left].real;
      right[row_axis] = step;
      sum = apply(Op::add, type, sum, apply(Op::multiply, type, call[0][left], call[1][right]));
    }
    if (call.node.attributes.contains("epsilon")) {
      sum.real /= std::sqrt(squares / static_cast<double>(call[0].extents.back()) +
                            call.node.real("epsilon"));
    }
    result[index] = sum;
  });
}

// The line along the last axis through `index`.
Row row_of(const Array &array, Index index) {
  Row row;
  for (index.back() = 0; index.back() < array.extents.back(); ++index.back()) {
    row.push_back(array[index].real);
  }
  return row;
}

void set_row(Array &array, Index index, const Row &row) {
  index.back() = 0;
  for (const double value : row) {
    array[index].real = value;
    ++index.back();
  }
}

void for_each_row(const Array &array, const std::function<void(const Index &)> &visit) {
  for_each_index(with_last(array.extents, 1), visit);
}

void argsort(const Call &call, Array &result) {
  const Array &x = call[0];
  const bool descending = call.node.integer("descending") != 0;
  const int64_t segment = segment_of(call);
  const auto is_less = [&](const Element &left, const Element &right) {
    return apply(Op::less, x.type, left, right).integer != 0 ||
           (std::isnan(right.real) && !std::isnan(left.real));
  };
  for_each_row(result, [&](const Index &row) {
    Index order(x.extents.back());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t first, int64_t second) {
      if (first / segment != second / segment) {
        return first < second;
      }
      const Element &left = x[with_last(row, first)];
      const Element &right = x[with_last(row, second)];
      const bool is_tie = !is_less(left, right) && !is_less(right, left);
      return is_tie ? first < second : is_less(left, right) != descending;
    });
    for (int64_t place = 0; place < std::ssize(order); ++place) {
      result[with_last(row, place)].integer = order[place];
    }
  });
}

void cumcount(const Call &call, Array &result) {
  for_each_row(result, [&](const Index &row) {
    std::map<int64_t, int64_t> counts;
    for (int64_t place = 0; place < result.extents.back(); ++place) {
      result[with_last(row, place)].integer = counts[call[0][with_last(row, place)].integer]++;
    }
  });
}

void suppress(const Call &call, Array &result) {
  for_each_row(result, [&](const Index &row) {
    Index kept;
    for (int64_t later = 0; later < result.extents.back(); ++later) {
      const Index place = with_last(row, later);
      Index pair = place;
      pair.emplace_back();
      const auto conflicts = [&](int64_t earlier) {
        return call[1][with_last(pair, earlier)].integer != 0;
      };
      const bool is_kept = call[0][place].integer != 0 && std::ranges::none_of(kept, conflicts);
      result[place].integer = is_kept ? 1 : 0;
      if (is_kept) {
        kept.push_back(later);
      }
    }
  });
}

double dot(const Row &left, const Row &right) {
  double sum = 0;
  for (size_t position = 0; position < left.size(); ++position) {
    sum += left[position] * right[position];
  }
  return sum;
}

// NaN if there is one.
double greatest_of(const Row &row) {
  Element greatest = {.real = -infinity};
  for (const double value : row) {
    greatest = apply(Op::maximum, ElementType::f64, greatest, {.real = value});
  }
  return greatest.real;
}

Row softmax(Row row) {
  const double greatest = greatest_of(row);
  double sum = 0;
  for (double &value : row) {
    value = std::exp(value - greatest);
    sum += value;
  }
  for (double &value : row) {
    value /= sum;
  }
  return row;
}

Row log_softmax(Row row) {
  const double greatest = greatest_of(row);
  double sum = 0;
  for (double &value : row) {
    value -= greatest;
    sum += std::exp(value);
  }
  for (double &value : row) {
    value -= std::log(sum);
  }
  return row;
}

Row centred(Row row) {
  const double mean = dot(row, Row(row.size(), 1)) / static_cast<double>(row.size());
  for (double &value : row) {
    value -= mean;
  }
  return row;
}

Row rms_norm(Row row, double epsilon) {
  const double root = std::sqrt(dot(row, row) / static_cast<double>(row.size()) + epsilon);
  for (double &value : row) {
    value /= root;
  }
  return row;
}

void normalise_rows(const Call &call, Array &result) {
  const Node &node = call.node;
  for_each_row(result, [&](const Index &index) {
    const Row row = row_of(call[0], index);
    if (node.op == Op::softmax) {
      set_row(result, index, node.attributes.contains("log") ? log_softmax(row) : softmax(row));
    } else {
      const Row spread = node.op == Op::layer_norm ? centred(row) : row;
      set_row(result, index, rms_norm(spread, node.real("epsilon")));
    }
  });
}

// The scores of the query at `index`, for the keys that it sees.
Row scores_of(const Call &call, const Index &index, const ScoreFunction &function) {
  const size_t axis = index.size() - 2;
  const bool causal = call.node.integer("causal") != 0;
  const Row query = row_of(call[0], index);
  Row scores;
  for (int64_t key = 0; key < call[1].extents[axis] && (!causal || key <= index[axis]); ++key) {
    double score = call.node.real("scale") * dot(query, row_of(call[1], with(index, axis, key)));
    for (const auto &[op, constant] : function.steps) {
      score = apply(op, ElementType::f64, {.real = score}, {.real = constant.value_or(0)}).real;
    }
    const double mask = call.operands.size() > 3 ? call[3][with_last(index, key)].real : 0;
    scores.push_back(mask == function.fill ? mask : score + mask);
  }
  return scores;
}

void attention(const Call &call, Array &result) {
  const size_t axis = result.extents.size() - 2;
  const std::string &masked_rows = call.node.text("masked_rows");
  const ScoreFunction function = ScoreFunction::of(call.node);
  for_each_row(result, [&](const Index &index) {
    const Row scores = scores_of(call, index, function);
    if (masked_rows == "zero" && greatest_of(scores) == -infinity) {
      return;
    }
    Row sum(result.extents.back());
    int64_t key = 0;
    for (double weight : softmax(scores)) {
      weight = masked_rows == "guarded" && std::isnan(weight) ? 0 : weight;
      const Row values = row_of(call[2], with(index, axis, key++));
      for (size_t position = 0; position < sum.size(); ++position) {
        sum[position] += weight * values[position];
      }
    }
    set_row(result, index, sum);
  });
}

void norm_gradient(const Call &call, Array &result) {
  for_each_row(result, [&](const Index &index) {
    Row gradient = row_of(call[0], index);
    const Row normed = row_of(call[1], index);
    const double along = dot(gradient, normed) / static_cast<double>(normed.size());
    gradient = call.node.integer("centred") != 0 ? centred(gradient) : gradient;
    for (size_t position = 0; position < normed.size(); ++position) {
      gradient[position] -= normed[position] * along;
    }
    set_row(result, index, gradient);
  });
}

// For the ops of attention's backward pass: calls `visit(column, score)` for each column that the
// row at `index` sees.
void for_each_score(const Call &call, const Index &index,
                    const std::function<void(int64_t, double)> &visit) {
  const size_t axis = index.size() - 2;
  for (int64_t column = 0; column < call[1].extents[axis]; ++column) {
    if ((index[axis] - column) * call.node.integer("causal") >= 0) {
      const double product =
          dot(row_of(call[0], index), row_of(call[1], with(index, axis, column)));
      visit(column, call.node.real("scale") * product + call[2][with_last(index, column)].real);
    }
  }
}

void attention_level(const Call &call, Array &result) {
  for_each_row(result, [&](const Index &index) {
    Row scores;
    for_each_score(call, index, [&](int64_t, double score) { scores.push_back(score); });
    const double greatest = std::max(greatest_of(scores), std::numeric_limits<double>::lowest());
    double total = 0;
    for (const double score : scores) {
      total += std::exp(score - greatest);
    }
    set_row(result, index, {greatest + std::log(total)});
  });
}

void attention_gradient(const Call &call, Array &result) {
  const size_t axis = result.extents.size() - 2;
  for_each_row(result, [&](const Index &index) {
    Row sum(result.extents.back());
    for_each_score(call, index, [&](int64_t column, double score) {
      const Index place = with_last(index, column);
      const Index other = with(index, axis, column);
      double gain = call[5][place].real;
      if (is_gated(call.node)) {
        gain = gain * dot(row_of(call[6], index), row_of(call[7], other)) - call[8][place].real;
      }
      const Row values = row_of(call[3], other);
      for (size_t position = 0; position < sum.size(); ++position) {
        sum[position] += std::exp(score - call[4][place].real) * gain * values[position];
      }
    });
    set_row(result, index, sum);
  });
}

using Computation = void (*)(const Call &, Array &);

Computation computation_of(Op op) {
  if (class_of(op) == OpClass::map) {
    return map;
  }
  switch (op) {
    case Op::reindex:
      return reindex;
    case Op::iota:
      return iota;
    case Op::pad:
      return pad;
    case Op::concat:
      return concat;
    case Op::gather:
      return gather;
    case Op::reduce:
      return reduce;
    case Op::pool:
      return pool;
    case Op::softmax:
    case Op::layer_norm:
    case Op::rms_norm:
      return normalise_rows;
    case Op::scan:
      return scan;
    case Op::scatter:
      return scatter;
    case Op::argsort:
      return argsort;
    case Op::cumcount:
      return cumcount;
    case Op::suppress:
      return suppress;
    case Op::matmul:
      return matmul;
    case Op::convolution:
      return convolution;
    case Op::attention:
      return attention;
    case Op::attention_level:
      return attention_level;
    case Op::attention_gradient:
      return attention_gradient;
    case Op::norm_gradient:
      return norm_gradient;
    default:
      fail("the reference cannot compute {}", name_of(op));
  }
}

}  // namespace

Index Call::evaluate(const Shape &dims, const Index &axes) const {
  Index values;
  values.reserve(dims.size());
  for (const Dim &dim : dims) {
    values.push_back(dim.evaluate(symbols, axes));
  }
  return values;
}

void compute(const Call &call, Array &result) {
  computation_of(call.node.op)(call, result);
}

}  // namespace frit::reference
