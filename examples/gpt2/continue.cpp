// Prints the eight likeliest next tokens of a prompt, one after another:
//
//   continue model.safetensors 464 3139 286 4881 318

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "gpt2.h"

namespace {

constexpr int64_t vocabulary = 50257;
frit_error error;

void check(int status) {
  if (status != FRIT_OK) {
    std::fprintf(stderr, "%s\n", error.message);
    std::exit(1);
  }
}

}  // namespace

int main(int count, char **words) {
  if (count < 3) {
    std::fprintf(stderr, "usage: continue WEIGHTS TOKEN...\n");
    return 2;
  }
  std::vector<int64_t> ids;
  for (int index = 2; index < count; ++index) {
    ids.push_back(std::atoll(words[index]));
  }

  const frit_api *api = gpt2_api(FRIT_API_VERSION);
  const frit_weights weights = {sizeof weights, 0, words[1]};
  frit_model *model = nullptr;
  frit_context *context = nullptr;
  check(api->load(&weights, &model, &error));
  check(api->create_context(model, nullptr, &context, &error));

  for (int step = 0; step < 8; ++step) {
    auto length = static_cast<int64_t>(ids.size());
    std::vector<float> logits(length * vocabulary);
    const frit_tensor input = {ids.data(), ids.size() * sizeof ids[0], &length, 1, FRIT_I64};
    frit_tensor output = {logits.data(), logits.size() * sizeof logits[0]};
    const frit_call call = {sizeof call, 0, 1, 1, &input, &output};
    check(api->run(context, &call, &error));

    const auto last = logits.end() - vocabulary;
    ids.push_back(std::max_element(last, logits.end()) - last);
    std::printf("%lld\n", static_cast<long long>(ids.back()));
  }
  api->destroy_context(context);
  api->unload(model);
}
