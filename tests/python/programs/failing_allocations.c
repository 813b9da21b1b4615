/* Makes memory run out at each allocation of a model's life in turn, and stay out until the step
 * has failed. The step must say so, leak nothing, and succeed when it is tried again.
 *
 *   failing_allocations WEIGHTS
 *
 * It prints how many times each step failed.
 */
#include <string.h>

#include "checks.h"
#include "linear.h"

enum { ROWS = 5, DEPTH = 8, COLUMNS = 24 };

void *__libc_malloc(size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *data);

static long allowed = -1; /* or no limit */
static long blocks = 0;

static int may_allocate(void) {
  allowed -= allowed > 0;
  blocks += allowed != 0;
  return allowed != 0;
}

void *malloc(size_t bytes) {
  return may_allocate() ? __libc_malloc(bytes) : NULL;
}

void *aligned_alloc(size_t alignment, size_t bytes) {
  return may_allocate() ? __libc_memalign(alignment, bytes) : NULL;
}

void free(void *data) {
  blocks -= data != NULL;
  __libc_free(data);
}

static const frit_api *api;
static frit_weights weights = {.size = sizeof weights, .threads = 1};
static frit_model *model;
static frit_context *context;
static float x[ROWS][DEPTH];
static float y[ROWS][COLUMNS];

static int load(frit_error *error) {
  return api->load(&weights, &model, error);
}

static int create_context(frit_error *error) {
  const frit_options options = {.size = sizeof options, .threads = 1};
  return api->create_context(model, &options, &context, error);
}

static int run(frit_error *error) {
  int64_t shape[] = {ROWS, DEPTH};
  const frit_tensor input = {x, sizeof x, shape, 2, FRIT_F32};
  frit_tensor output = {.data = y, .capacity = sizeof y};
  const frit_call call = {sizeof call, LINEAR_ENTRY_MAIN, 1, 1, &input, &output, NULL, NULL};
  return api->run(context, &call, error);
}

static void release(void) {
  api->destroy_context(context);
  api->unload(model);
  context = NULL;
  model = NULL;
}

int main(int count, char **arguments) {
  REQUIRE(count == 2);
  weights.path = arguments[1];
  api = linear_api(FRIT_API_VERSION);
  for (int index = 0; index < ROWS * DEPTH; ++index) {
    x[index / DEPTH][index % DEPTH] = (float)(index % 7 - 3);
  }
  int (*const steps[])(frit_error *) = {load, create_context, run};
  for (int step = 0; step < 3; ++step) {
    REQUIRE(steps[step](NULL) == FRIT_OK);
  }
  release();
  float expected[ROWS][COLUMNS];
  memcpy(expected, y, sizeof y);

  const long blocks_at_rest = blocks;
  long failures[3] = {0};
  for (int failing = 0; failing < 3; ++failing) {
    for (int has_failed = 1; has_failed; failures[failing] += has_failed) {
      for (int step = 0; step < 3; ++step) {
        frit_error error;
        allowed = step == failing ? failures[failing] + 1 : -1;
        const int status = steps[step](&error);
        allowed = -1;
        has_failed = step == failing ? status != FRIT_OK : has_failed;
        if (status != FRIT_OK) {
          REQUIRE(status == FRIT_OUT_OF_MEMORY && strstr(error.message, "out of memory") != NULL);
          REQUIRE(steps[step](&error) == FRIT_OK);
        }
      }
      REQUIRE(memcmp(y, expected, sizeof y) == 0);
      memset(y, 0, sizeof y);
      allowed = 0;
      release();
      allowed = -1;
      REQUIRE(blocks == blocks_at_rest);
    }
  }
  printf("%ld %ld %ld\n", failures[0], failures[1], failures[2]);
  return 0;
}
