#include <functional>
#include <tuple>

#include "frontend/control_flow.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/bitcast.h"
#include "frontend/script.h"
#include "frontend/script/arguments.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

using Json = nlohmann::json;
using script::Arguments;
using Name = const std::string &;
using Call = std::function<Arrays(Arguments &)>;
using script::Body;

constexpr int script_version = 3;

template <typename... Parameters, typename Result = Array>
Call calling(Result (*function)(Parameters...)) {
  return [function](Arguments &arguments) -> Arrays {
    // Braces read the arguments from left to right.
    return {
        std::apply(function, std::tuple<decltype(arguments.next<std::decay_t<Parameters>>())...>{
                                 arguments.next<std::decay_t<Parameters>>()...})};
  };
}

Array declare_input(Builder &builder, Name name, ElementType type, const Shape &shape) {
  return builder.input(name, type, shape);
}

Array declare_listed(Builder &builder, Name name, ElementType type, const Shape &shape) {
  return builder.input(name, type, shape, {{"listed", Dim(1)}});
}

Array declare_writable(Builder &builder, Name name, ElementType type, const Shape &shape) {
  return builder.input(name, type, shape, {{"writable", Dim(1)}});
}

Array declare_weight(Builder &builder, Name name, ElementType type, const Shape &shape) {
  return builder.weight(name, type, shape);
}

Array declare_state(Builder &builder, Name name, ElementType type, const Shape &shape,
                    bool starts_as_weight) {
  return builder.state(name, type, shape, starts_as_weight);
}

Array declare_output(Name name, const Array &value) {
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (const auto sizes = unbounded_sizes(value.builder(), value.extent(axis)); !sizes.empty()) {
      fail_on_unbounded(name, value, axis, sizes.front());
    }
  }
  value.builder().output(name, value);
  return value;
}

Array declare_update(Name state, const Array &value) {
  value.builder().update(state, value);
  return value;
}

Array declare_name(const Array &stored, Name name) {
  return stored.builder().add(Op::copy, {stored}, {{"name", name}});
}

Array make_constant(Builder &builder, const Tensor &value) {
  return builder.constant(value);
}

Array make_iota(Builder &builder, const Shape &shape, const Dim &value) {
  return builder.iota(shape, value);
}

// Broadcasts to the type and shape that the source traced. Its symbolic extents are taken on trust,
// since it may spell them in another way than the builder does. Those that the data decide are
// checked.
Array as_traced(const Array &x, ElementType type, const Shape &shape) {
  Shape own = x.shape();
  auto traced = shape.rbegin();
  for (auto extent = own.rbegin(); extent != own.rend() && traced != shape.rend();
       ++extent, ++traced) {
    const bool is_checked = (extent->constant() && traced->constant()) ||
                            depends_on_data(x.builder(), *extent - *traced);
    if (*extent != 1 && !is_checked) {
      *extent = *traced;
    }
  }
  // A wider type is one that the source asked for, and must show the rounded value.
  const Array view = reindex(x, own, axes_of(own));
  return broadcast(type == ElementType::bf16 ? step_cast(view, type) : cast(view, type), shape);
}

Array check_for(const Array &x, const Array &condition, Name fault) {
  return check(x, condition, fault_named(fault));
}

template <PadMode mode>
Array pad_by(const Array &x, const Shape &before, const Shape &after) {
  return pad(x, before, after, mode);
}

Array first_best(Op combine, const Array &x, int64_t axis, bool keep_axis) {
  return arg_reduce(combine, x, axis, keep_axis);
}

Array first_positions(const Array &x, int64_t axis, const Dim &count, bool descending) {
  return arg_top(x, axis, count, descending ? Order::descending : Order::ascending);
}

Array normalise_batch(const Array &x, const Array &scale, const Array &shift, const Array &mean,
                      const Array &variance, double epsilon) {
  return batch_norm(x, {scale, shift, mean, variance}, epsilon);
}

Array attend(const Array &queries, const Array &keys, const Array &values,
             std::optional<double> scale, const std::optional<Array> &mask, bool causal) {
  return attention(queries, keys, values, {scale, mask, causal});
}

// These two are for a backward pass, and take their operands as `ops.def` has them.
Array norm_gradient(const Array &gradient, const Array &normed, bool centred) {
  return gradient.builder().add(Op::norm_gradient, {gradient, normed},
                                {{"centred", Dim(centred ? 1 : 0)}});
}

Array score_op(Op op, const std::vector<Array> &operands, double scale, int64_t causal) {
  return operands.at(0).builder().add(op, operands, {{"scale", scale}, {"causal", Dim(causal)}});
}

// Sizes that the data decide. The script names each, as an extent of an array or as a number.

Arrays name_size(script::Scope &scope, Name name, const Dim &size) {
  scope.dims[name] = {};
  scope.sizes[name] = size;
  return {};
}

Arrays name_extent(script::Scope &scope, const Array &x, int64_t axis, Name name) {
  return name_size(scope, name, x.extent(axis));
}

Arrays name_count(script::Scope &scope, const Array &x, Name name) {
  return name_size(scope, name, size_from(x));
}

// The source has promised that it lies between `least` and `most`.
Arrays name_number(script::Scope &scope, const Array &x, Name name, std::optional<int64_t> least,
                   std::optional<int64_t> most) {
  const bool is_size = x.type() == ElementType::boolean || least.value_or(-1) >= 0;
  Array number = cast(x, ElementType::i64);
  if (most && is_size) {
    const Array limit = x.builder().constant(Tensor::of_integers(number.type(), {}, {*most}));
    number = minimum(check(number, less_equal(number, limit), Fault::assertion), limit);
  }
  return name_size(scope, name, is_size ? size_from(number, {}, name) : number_from(number, name));
}

Arrays require_size(Builder &builder, const Dim &condition, Name message) {
  require(builder, condition, message);
  return {};
}

Array suppress(const Array &boxes, const Array &scores, const Array &threshold) {
  return suppress_overlaps(boxes, scores, threshold, {}, {});
}

Array align_regions(const Array &x, const Array &boxes, const Array &images, int64_t height,
                    int64_t width, double scale, int64_t samples, bool is_aligned) {
  return roi_align(x, boxes, images, {height, width, scale, samples, is_aligned});
}

Arrays unique_parts(const Array &x, int64_t axis, bool is_consecutive) {
  const Unique found =
      unique(x, axis, is_consecutive ? UniqueOrder::consecutive : UniqueOrder::sorted);
  return {found.values, found.inverse, found.counts};
}

Arrays transform(const Array &real, const std::optional<Array> &imaginary, int64_t axis,
                 const Dim &length, const Dim &count, int sign) {
  const Complex terms = fourier({real, imaginary}, axis, length, count, sign);
  return {terms.real, terms.imaginary.value()};
}

Array draw_seed(Builder &builder) {
  return next_seed(builder);
}

// Control flow.

void replay_calls(const Json &list, script::Scope &scope);

// Its arguments are the results that come next.
Arrays replay_body(const Body &body, const Arrays &arguments) {
  Arrays &results = body.scope.results;
  results.insert(results.end(), arguments.begin(), arguments.end());
  replay_calls(body.json.at("calls"), body.scope);
  return Arguments(body.scope, body.json.at("results")).next<Arrays>();
}

Arrays take_branch(Builder &builder, const Dim &condition, const Body &if_true,
                   const Body &if_false) {
  // Even a side that is never taken has its places among the results.
  const auto side = [](const Body &body) {
    return [&body] {
      Arrays &results = body.scope.results;
      results.resize(body.json.at("first"), results.back());
      return replay_body(body, {});
    };
  };
  const auto given = branch(builder, condition, side(if_true), side(if_false));
  Arrays &results = if_false.scope.results;
  results.resize(if_false.json.at("end"), results.back());
  return given;
}

// The body takes the carried arrays. It gives their next values, then rows, and last whether to go
// on if there is no count.
Arrays take_steps(script::Scope &scope, const Arrays &initial, const std::optional<Dim> &count,
                  const std::optional<Array> &goes_on, Name step_name, const Body &body) {
  const size_t first = scope.results.size();
  const auto step = [&](const Dim &index, const Arrays &carried) {
    scope.results.erase(scope.results.begin() + static_cast<ptrdiff_t>(first), scope.results.end());
    name_size(scope, step_name, index);
    const Arrays given = replay_body(body, carried);
    const auto rows = given.begin() + std::ssize(carried);
    return StepResults{{given.begin(), rows},
                       {rows, given.end() - (goes_on ? 1 : 0)},
                       goes_on ? size_from(given.back()) : 1};
  };
  return loop(scope.builder, initial, count, step, goes_on ? size_from(*goes_on) : 1);
}

// With PyTorch's cells, by its names for them.
Arrays recur_as_torch(const Array &x, Name cell, const Arrays &states, const Array &input_weights,
                      const Array &weights, const std::optional<Array> &input_bias,
                      const std::optional<Array> &bias, const std::optional<Array> &projection) {
  const Activation sigmoid = [](const Array &sum) { return unary(Op::sigmoid, sum); };
  const Activation tanh = [](const Array &sum) { return unary(Op::tanh, sum); };
  Recurrence layer{.cell = Recurrence::Cell::plain,
                   .input_weights = input_weights,
                   .weights = weights,
                   .input_bias = input_bias,
                   .bias = bias,
                   .states = states,
                   .activations = {cell == "rnn_relu" ? relu : tanh},
                   .projection = projection};
  if (cell == "lstm" || cell == "gru") {
    layer.cell = cell == "lstm" ? Recurrence::Cell::lstm : Recurrence::Cell::gru_that_resets_after;
    layer.activations = {sigmoid, tanh, tanh};
    layer.gate_order = cell == "lstm" ? std::array{0, 3, 1, 2} : std::array{1, 0, 2, 3};
  }
  return recur(x, layer);
}

const std::map<std::string, Call> &calls() {
  static const std::map<std::string, Call> table = {
      {"input", calling(declare_input)},
      {"listed", calling(declare_listed)},
      {"writable", calling(declare_writable)},
      {"weight", calling(declare_weight)},
      {"state", calling(declare_state)},
      {"output", calling(declare_output)},
      {"update", calling(declare_update)},
      {"name", calling(declare_name)},
      {"constant", calling(make_constant)},
      {"iota", calling(make_iota)},
      {"as_traced", calling(as_traced)},
      {"reindex", calling(reindex)},
      {"reshape", calling(reshape)},
      {"transpose", calling(transpose)},
      {"broadcast", calling(broadcast)},
      {"slice", calling(slice)},
      {"tile", calling(tile)},
      {"concat", calling(concat)},
      {"cast", calling(cast)},
      {"step_cast", calling(step_cast)},
      {"bitcast", calling(bitcast)},
      {"unary", calling(unary)},
      {"binary", calling(binary)},
      {"select", calling(select)},
      {"power", calling(power)},
      {"modulo", calling(modulo)},
      {"shift_left", calling(shift_left)},
      {"shift_right", calling(shift_right)},
      {"elementary", calling(elementary)},
      {"leaky_relu", calling(leaky_relu)},
      {"hard_sigmoid", calling(hard_sigmoid)},
      {"hard_swish", calling(hard_swish)},
      {"mish", calling(mish)},
      {"check", calling(check_for)},
      {"counted_from_start", calling(counted_from_start)},
      {"pad", calling<const Array &, const Shape &, const Shape &, const Operand &>(pad)},
      {"pad_edge", calling(pad_by<PadMode::edge>)},
      {"pad_reflect", calling(pad_by<PadMode::reflect>)},
      {"take", calling<const Array &, const Array &, int64_t>(take)},
      {"take_one", calling<const Array &, const Dim &, int64_t>(take)},
      {"gather", calling(gather)},
      {"scatter", calling(scatter)},
      {"gather_points", calling(gather_points)},
      {"scatter_points", calling(scatter_points)},
      {"reduce", calling(reduce)},
      {"mean", calling(mean)},
      {"variance", calling(variance)},
      {"arg_reduce", calling(first_best)},
      {"scan", calling(scan)},
      {"arg_top", calling(first_positions)},
      {"softmax", calling(softmax)},
      {"log_softmax", calling(log_softmax)},
      {"layer_norm", calling(layer_norm)},
      {"rms_norm", calling(rms_norm)},
      {"group_norm", calling(group_norm)},
      {"batch_norm", calling(normalise_batch)},
      {"matmul", calling(matmul)},
      {"attention", calling(attend)},
      {"norm_gradient", calling(norm_gradient)},
      {"score_op", calling(score_op)},
      {"convolution", calling(convolution)},
      {"transposed_convolution", calling(transposed_convolution)},
      {"max_pool", calling(max_pool)},
      {"max_pool_positions", calling(max_pool_positions)},
      {"sum_pool", calling(sum_pool)},
      {"average_pool", calling(average_pool)},
      {"collective", calling(collective)},
      {"name_extent", calling(name_extent)},
      {"name_count", calling(name_count)},
      {"name_number", calling(name_number)},
      {"require", calling(require_size)},
      {"true_first", calling(true_first)},
      {"true_positions", calling(true_positions)},
      {"coordinates", calling(coordinates_of)},
      {"unique", calling(unique_parts)},
      {"suppress", calling(suppress)},
      {"roi_align", calling(align_regions)},
      {"fourier", calling(transform)},
      {"seed", calling(draw_seed)},
      {"uniform", calling(uniform)},
      {"enter", calling(entered)},
      {"branch", calling(take_branch)},
      {"loop", calling(take_steps)},
      {"at_step", calling(at_step)},
      {"recur", calling(recur_as_torch)},
  };
  return table;
}

void replay_calls(const Json &list, script::Scope &scope) {
  for (const Json &call : list) {
    const auto found = calls().find(call.at("function").get<std::string>());
    if (found == calls().end()) {
      fail("the builder has no function {}", call.at("function").dump());
    }
    Arguments arguments(scope, call.at("arguments"));
    const Arrays results =
        scope.builder.layer(call.at("layer"), [&] { return found->second(arguments); });
    scope.results.insert(scope.results.end(), results.begin(), results.end());
  }
}

Range range_of(const Json &bounds) {
  const Json &max = bounds.at(1);
  return {bounds.at(0), max.is_null() ? Range::unbounded : max.get<int64_t>()};
}

void replay_entry(const Json &entry, script::Scope &scope) {
  scope.builder.entry(entry.at("name"));
  scope.builder.notes().source_checks_shapes = true;
  scope.dims.clear();
  scope.results.clear();
  scope.sizes.clear();
  for (const auto &[name, bounds] : entry.at("dims").items()) {
    scope.builder.dim(name, range_of(bounds));
    scope.dims.emplace(name, range_of(bounds));
  }
  replay_calls(entry.at("calls"), scope);
}

std::optional<Value> allow_tf32(Graph &graph, Node node, Value /*original*/) {
  if (node.op != Op::convolution) {
    return std::nullopt;
  }
  node.attributes["tf32"] = Dim(1);
  return graph.add(std::move(node));
}

ImportedModel replay(const Json &json) {
  if (json.at("version") != script_version) {
    fail(
        "the Python package writes scripts of version {}, and this compiler reads version {}; "
        "install both from one release",
        json.at("version").dump(), script_version);
  }
  script::Scope scope;
  for (const auto &[name, bounds] : json.at("bounds").items()) {
    scope.builder.bound(name, range_of(bounds));
  }
  for (const Json &entry : json.at("entries")) {
    replay_entry(entry, scope);
  }
  Model model = scope.builder.finish();
  if (json.value("tf32_convolutions", false)) {
    for (Entry &entry : model.entries) {
      entry.graph = rewrite(entry.graph, allow_tf32);
    }
  }
  return {std::move(model), json.at("source_ops"), json.at("signature")};
}

}  // namespace

ImportedModel replay_script(std::string_view text) {
  try {
    return replay(Json::parse(text));
  } catch (const Json::exception &error) {
    fail("the script of builder calls is broken: {}", error.what());
  }
}

}  // namespace frit
