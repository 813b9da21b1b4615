#include <functional>
#include <tuple>

#include "frontend/layers/bitcast.h"
#include "frontend/script.h"
#include "frontend/script/arguments.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

using Json = nlohmann::json;
using script::Arguments;
using Name = const std::string &;
using Call = std::function<Array(Arguments &)>;

constexpr int script_version = 2;

template <typename... Parameters>
Call calling(Array (*function)(Parameters...)) {
  return [function](Arguments &arguments) {
    // Braces read the arguments from left to right.
    return std::apply(function, std::tuple<decltype(arguments.next<std::decay_t<Parameters>>())...>{
                                    arguments.next<std::decay_t<Parameters>>()...});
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
// since it may spell them in another way than the builder does.
Array as_traced(const Array &x, ElementType type, const Shape &shape) {
  Shape own = x.shape();
  auto traced = shape.rbegin();
  for (auto extent = own.rbegin(); extent != own.rend() && traced != shape.rend();
       ++extent, ++traced) {
    if (*extent != 1 && !(extent->constant() && traced->constant())) {
      *extent = *traced;
    }
  }
  return broadcast(cast(reindex(x, own, axes_of(own)), type), shape);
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
      {"bitcast", calling(bitcast)},
      {"unary", calling(unary)},
      {"binary", calling(binary)},
      {"select", calling(select)},
      {"power", calling(power)},
      {"modulo", calling(modulo)},
      {"shift_left", calling(shift_left)},
      {"shift_right", calling(shift_right)},
      {"elementary", calling(elementary)},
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
  };
  return table;
}

void replay_entry(const Json &entry, script::Scope &scope) {
  scope.builder.entry(entry.at("name"));
  scope.dims.clear();
  scope.results.clear();
  for (const auto &[name, bounds] : entry.at("dims").items()) {
    const Json &max = bounds.at(1);
    const Range range = {bounds.at(0), max.is_null() ? Range::unbounded : max.get<int64_t>()};
    scope.builder.dim(name, range);
    scope.dims.emplace(name, range);
  }
  for (const Json &call : entry.at("calls")) {
    const auto found = calls().find(call.at("function").get<std::string>());
    if (found == calls().end()) {
      fail("the builder has no function {}", call.at("function").dump());
    }
    Arguments arguments(scope, call.at("arguments"));
    scope.results.push_back(
        scope.builder.layer(call.at("layer"), [&] { return found->second(arguments); }));
  }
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
