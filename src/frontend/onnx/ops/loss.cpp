#include "frontend/onnx/ops/common.h"

namespace frit::onnx {
namespace {

// `logarithms` is [batch, classes, positions...].
Array negative_log_likelihood(Call &call, const Array &logarithms) {
  Builder &builder = call.builder();
  const Array given = cast(call.input(1), ElementType::i64);
  Shape shape = logarithms.shape();
  shape[logarithms.axis(1)] = 1;
  const std::optional<int64_t> ignored = call.find<int64_t>("ignore_index");
  const Array is_ignored = ignored ? equal(given, whole(builder, *ignored))
                                   : builder.filled(ElementType::boolean, given.shape(), 0);
  const Array is_class = less_equal(0, given) & less(given, whole(builder, logarithms.extent(1)));
  const Array labels =
      call.checked(select(is_class, given, 0), is_class | is_ignored, Fault::index);
  const Array picked = reshape(gather(logarithms, reshape(labels, shape), 1), given.shape());
  const Array weights = call.has_input(2) ? widened(take(input_of_rank(call, 2, 1), labels, 0))
                                          : builder.filled(picked.type(), given.shape(), 1);
  const Array losses = select(is_ignored, 0, -picked * weights);

  const std::string reduction = call.choice("reduction", {"mean", "sum", "none"});
  const Axes axes = reduction == "none" ? Axes() : axes_from(losses, 0);
  Array result = reduce(Op::add, losses, axes);
  if (reduction == "mean") {
    result = result / reduce(Op::add, select(is_ignored, 0, weights), axes);
  }
  return cast(result, call.input(0).type());
}

Results import_likelihood_loss(Call &call) {
  return {negative_log_likelihood(call, widened(call.input(0)))};
}

Results import_cross_entropy_loss(Call &call) {
  const Array logarithms = log_softmax(widened(call.input(0)), {1});
  return {negative_log_likelihood(call, logarithms), cast(logarithms, call.input(0).type())};
}

}  // namespace

Importers loss_importers() {
  return {
      {"NegativeLogLikelihoodLoss", 12, 3, import_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", 12, 3, import_cross_entropy_loss},
  };
}

}  // namespace frit::onnx
