// Times the three schedules on one image, and checks that they give the same bits.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "fused.h"
#include "tiled.h"
#include "unfused.h"

namespace {

constexpr int64_t side = 4096;
frit_error error;

void check(int status) {
  if (status != FRIT_OK) {
    std::fprintf(stderr, "%s\n", error.message);
    std::exit(1);
  }
}

std::vector<float> timed(const char *name, const frit_api *api, std::vector<float> &image) {
  frit_model *model = nullptr;
  frit_context *context = nullptr;
  check(api->load(nullptr, &model, &error));
  check(api->create_context(model, nullptr, &context, &error));

  std::vector<float> result(image.size());
  int64_t shape[] = {side, side};
  const frit_tensor input = {image.data(), image.size() * sizeof(float), shape, 2, FRIT_F32};
  frit_tensor output = {result.data(), input.capacity};
  const frit_call call = {sizeof call, 0, 1, 1, &input, &output};
  std::vector<std::chrono::duration<double, std::milli>> times;
  while (times.size() < 9) {
    const auto start = std::chrono::steady_clock::now();
    check(api->run(context, &call, &error));
    times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  std::sort(times.begin(), times.end());
  std::printf("%-8s %7.1f ms\n", name, times[times.size() / 2].count());

  api->destroy_context(context);
  api->unload(model);
  return result;
}

}  // namespace

int main() {
  std::vector<float> image(side * side);
  std::minstd_rand random;
  std::generate(image.begin(), image.end(), [&] { return random() % 1024 / 128.0F - 4; });

  const auto unfused = timed("unfused", unfused_api(FRIT_API_VERSION), image);
  const auto fused = timed("fused", fused_api(FRIT_API_VERSION), image);
  const auto tiled = timed("tiled", tiled_api(FRIT_API_VERSION), image);
  if (fused != unfused || tiled != unfused) {
    std::fprintf(stderr, "the schedules disagree\n");
    return 1;
  }
}
