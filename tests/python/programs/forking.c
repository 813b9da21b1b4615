/* Forks while another thread calls x x^T x. Each child calls with the forking thread's context, and
 * with a model of its own.
 */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain.h"
#include "checks.h"

enum { WIDTH = 16, ROWS = 64, FORKS = 20 };

static const frit_api *api;
static _Atomic int is_done;

static frit_context *load(void) {
  const frit_options options = {.size = sizeof options, .threads = 2};
  frit_model *model = NULL;
  frit_context *context = NULL;
  SUCCEED(api->load, NULL, &model);
  SUCCEED(api->create_context, model, &options, &context);
  api->unload(model);
  return context;
}

static void check(frit_context *context) {
  float x[ROWS * WIDTH];
  float y[ROWS * WIDTH];
  for (int index = 0; index < ROWS * WIDTH; ++index) {
    x[index] = 1;
  }
  int64_t shape[] = {ROWS, WIDTH};
  const frit_tensor input = {x, sizeof x, shape, 2, FRIT_F32};
  frit_tensor output = {.data = y, .capacity = sizeof y};
  const frit_call call = {sizeof call, CHAIN_ENTRY_MAIN, 1, 1, &input, &output, NULL, NULL};
  SUCCEED(api->run, context, &call);
  for (int index = 0; index < ROWS * WIDTH; ++index) {
    REQUIRE(y[index] == ROWS * WIDTH);
  }
}

static void *call_until_done(void *context) {
  while (!is_done) {
    check(context);
  }
  return NULL;
}

int main(void) {
  api = chain_api(FRIT_API_VERSION);
  frit_context *context = load();
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, call_until_done, load()) == 0);
  for (int child = 0; child < FORKS; ++child) {
    check(context);
    if (fork() == 0) {
      alarm(20);
      check(context);
      check(load());
      exit(0);
    }
    int status = -1;
    REQUIRE(wait(&status) > 0 && status == 0);
  }
  is_done = 1;
  return pthread_join(other, NULL);
}
