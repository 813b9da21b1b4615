// GPT-2, with its weights named as in model.safetensors of openai-community/gpt2.

#include <frit/model.h>

namespace {

constexpr int blocks = 12;
constexpr int heads = 12;
constexpr int width = 768;
constexpr int vocabulary = 50257;
constexpr int longest = 1024;

constexpr frit::LinearOptions transposed = {.transposed = true};

frit::Array attend(frit::Builder &model, const std::string &name, const frit::Array &x) {
  const frit::Dim length = x.extent(0);
  const auto all = model.linear(name + ".c_attn", x, 3 * width, transposed);
  const auto part = [&](int index) {
    const auto own = all.slice(1, index * width, width);
    return own.reshape({length, heads, width / heads}).transpose({1, 0, 2});
  };
  const auto mixed = model.attention(name, part(0), part(1), part(2), {.causal = true});
  const auto joined = mixed.transpose({1, 0, 2}).reshape({length, width});
  return model.linear(name + ".c_proj", joined, width, transposed);
}

frit::Array feed_forward(frit::Builder &model, const std::string &name, const frit::Array &x) {
  const auto wide = model.linear(name + ".c_fc", x, 4 * width, transposed);
  const auto active = model.activation(name + ".act", wide, "gelu_tanh");
  model.require_fused({name + ".c_fc", name + ".act"});
  return model.linear(name + ".c_proj", active, width, transposed);
}

}  // namespace

FRIT_MODEL(frit::Builder &model) {
  const frit::Dim length = model.dim("length", 1, longest);
  const auto ids = model.input("ids", frit::i64, {length});
  const auto places = model.weight("wpe.weight", frit::f32, {longest, width}).slice(0, 0, length);
  auto x = model.embedding("wte", ids, vocabulary, width) + places;
  for (int block = 0; block < blocks; ++block) {
    const std::string name = "h." + std::to_string(block);
    x = x + attend(model, name + ".attn", model.layer_norm(name + ".ln_1", x));
    x = x + feed_forward(model, name + ".mlp", model.layer_norm(name + ".ln_2", x));
  }
  // The head shares its weight with the embedding.
  const auto words = model.weight("wte.weight", frit::f32, {vocabulary, width}).transpose({1, 0});
  model.output("logits", model.matmul("lm_head", model.layer_norm("ln_f", x), words));
}
