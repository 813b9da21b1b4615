// Models for test_builder.py, which picks one by $MODEL. A wrong line ends with its case's name.

#include <frit/model.h>

#include <cstdlib>

namespace {

void image(frit::Builder &model) {
  auto x = model.input("x", frit::f32, {model.dim("batch", 1, 4), 4, 12, 12});
  x = model.convolution("conv", x, 8, {.size = {3, 3}, .stride = {1, 2}, .padding = {1, 1}});
  x = model.activation("act", model.batch_norm("norm", x), "relu");
  x = model.max_pool("max", x, {.size = {2, 2}, .stride = {2, 2}});
  x = model.convolution("groups", x, 4, {.size = {2, 1}, .dilation = {2, 1}},
                        {.groups = 2, .bias = false});
  x = model.transposed_convolution(
      "up", x, 8, {.size = {4, 3}, .stride = {2, 2}, .padding = {1, 1}}, {}, {0, 1});
  x = model.group_norm("by_groups", x, 2);
  x = model.average_pool("average", x, {.size = {3, 3}, .padding = {1, 1}});
  model.output("y", model.softmax("softmax", model.mean("mean", x, 2)));
}

void decoder(frit::Builder &model) {
  const frit::Dim length = model.dim("length", 1, 16);
  const auto x = model.embedding("words", model.input("ids", frit::i64, {length}), 50, 32);
  const auto normal = model.rms_norm("rms", x);
  const auto heads = [&](const std::string &name, int count) {
    const auto all = model.linear(name, normal, count * 8, {.bias = false});
    return all.reshape({length, count, 8}).transpose({1, 0, 2});
  };
  const auto positions = model.arange(length) + 3;
  const auto queries = model.rope("q_rope", heads("q", 4), positions);
  const auto keys = model.rope("k_rope", heads("k", 2), positions);
  const auto mixed = model.attention("attention", queries, keys, heads("v", 2), {.causal = true});
  const auto both = model.concat("both", {x, mixed.transpose({1, 0, 2}).reshape({length, 32})}, 1);
  const auto wide = model.linear("up", model.layer_norm("norm", both), 24, {.transposed = true});
  model.output("y", model.activation("act", wide.slice(1, 0, 12), "silu") * wide.slice(1, 12, 12));
}

void pooled(frit::Builder &model) {
  model.dim("tokens", 1, 8);
  model.import_onnx("encoder.onnx");
  const auto hidden = model.imported("hidden");
  const auto mask = model.imported("mask").cast(frit::f32).reshape({hidden.extent(0), 1});
  const auto mean = model.sum("total", hidden * mask, 0) / model.sum("count", mask, 0);
  model.output("score", model.linear("head", mean, 2));
  model.load_weights("head.safetensors");
}

// What the cases of fusion, and the mistakes, start from.
void chain(frit::Builder &model, const std::string &which) {
  const auto x = model.input("x", frit::f32, {64, 256});
  const auto first = model.activation("first", x, "erf");
  const auto up = model.linear("up", first, 1024);
  const auto down = model.linear("down", model.activation("act", up, "tanh"), 8);
  model.output("y", down);
  if (which == "boundary") {
    model.boundary_after("up");
    model.require_kernels_at_most(5);
  } else if (which == "forced") {
    model.fuse({"first", "up"});
  } else if (which == "costly") {
    model.require_fused({"first", "up"});  // costly
  } else if (which == "illegal") {
    model.output("hidden", up);
    model.fuse({"up", "down"});  // illegal
  } else if (which == "parted") {
    model.boundary_after("up");
    model.require_fused({"up", "act"});  // parted
  } else if (which == "too_many") {
    model.require_kernels_at_most(2);  // too_many
  } else if (which == "misspelt") {
    model.require_fused({"up", "cat"});  // misspelt
  } else if (which == "no_schedule") {
    model.schedule("up", frit::cuda, "tiled");  // no_schedule
  } else if (which == "depths") {
    model.matmul("product", x, up);  // depths
  } else if (which == "broadcast") {
    x + down;  // broadcast
  } else if (which == "reshape") {
    x.reshape({7});  // reshape
  } else if (which == "window") {
    model.convolution("conv", x, 8, {.size = {3, 3}});  // window
  } else if (which == "function") {
    model.activation("odd", x, "matmul");  // function
  } else if (which == "no_layer") {
    model.layer("mine", "acme.Snake", {x});  // no_layer
  } else if (which == "no_file") {
    model.import_onnx("missing.onnx");  // no_file
  }
}

}  // namespace

FRIT_MODEL(frit::Builder &model) {
  const std::string which = std::getenv("MODEL");
  if (which == "image") {
    image(model);
  } else if (which == "decoder") {
    decoder(model);
  } else if (which == "pooled") {
    pooled(model);
  } else {
    chain(model, which);
  }
}
