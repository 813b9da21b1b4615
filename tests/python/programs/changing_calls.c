/* Calls x x^T x at changing shapes and addresses, and checks each result.
 *
 *   changing_calls CALLERS THREADS
 *
 * Each caller has a context of THREADS threads. It prints how many threads the process ends with.
 */
#include <dirent.h>
#include <pthread.h>

#include "chain.h"

/* After the artifact's header, which must stand alone. */
#include "checks.h"

/* There are more shapes than a context keeps graphs for. */
enum { WIDTH = 16, MAX_ROWS = 70, CALLS = 160, PLACES = 3, MAX_CALLERS = 8 };

static const frit_api *api;
static frit_model *model;
static frit_options options = {.size = sizeof options};

struct caller {
  pthread_t thread;
  unsigned seed;
  float *input;
  float *output;
};

static void check_result(float x[][WIDTH], float y[][WIDTH], int64_t rows) {
  for (int row = 0; row < rows; ++row) {
    float expected[WIDTH] = {0};
    for (int other = 0; other < rows; ++other) {
      float product = 0;
      for (int index = 0; index < WIDTH; ++index) {
        product += x[row][index] * x[other][index];
      }
      for (int index = 0; index < WIDTH; ++index) {
        expected[index] += product * x[other][index];
      }
    }
    for (int index = 0; index < WIDTH; ++index) {
      REQUIRE(y[row][index] == expected[index]);
    }
  }
}

static void call_once(struct caller *caller, frit_context *context, int64_t rows) {
  float x[MAX_ROWS][WIDTH];
  float y[MAX_ROWS][WIDTH];
  for (int index = 0; index < rows * WIDTH; ++index) {
    x[index / WIDTH][index % WIDTH] = (float)(rand_r(&caller->seed) % 7 - 3);
  }
  /* These offsets leave only an element's alignment. */
  const uint64_t bytes = rows * sizeof x[0];
  int64_t shape[] = {rows, WIDTH};
  const frit_tensor input = {caller->input + rand_r(&caller->seed) % PLACES, bytes, shape, 2,
                             FRIT_F32};
  frit_tensor output = {.data = caller->output + rand_r(&caller->seed) % PLACES, .capacity = bytes};
  const frit_call call = {sizeof call, CHAIN_ENTRY_MAIN, 1, 1, &input, &output, NULL, NULL};
  copy_in(input.data, x, bytes);
  SUCCEED(api->run, context, &call);
  SUCCEED(api->wait, context);
  copy_out(y, output.data, bytes);
  check_result(x, y, rows);
}

static void *call_many(void *argument) {
  frit_context *context = NULL;
  SUCCEED(api->create_context, model, &options, &context);
  /* The small shape comes back after the arena has moved, and the others after they are evicted. */
  for (int call = 0; call < CALLS; ++call) {
    call_once(argument, context, call % 2 == 0 ? 3 : 1 + call / 2 % MAX_ROWS);
  }
  api->destroy_context(context);
  return NULL;
}

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (const struct dirent *task = readdir(tasks); task != NULL; task = readdir(tasks)) {
    count += task->d_name[0] != '.';
  }
  closedir(tasks);
  return count;
}

int main(int count, char **arguments) {
  REQUIRE(count == 3);
  const int caller_count = atoi(arguments[1]);
  REQUIRE(caller_count >= 1 && caller_count <= MAX_CALLERS);
  options.threads = atoi(arguments[2]);
  const frit_weights weights = {.size = sizeof weights, .threads = options.threads};
  api = chain_api(FRIT_API_VERSION);
  SUCCEED(api->load, &weights, &model);

  static struct caller callers[MAX_CALLERS];
  const size_t bytes = (MAX_ROWS * WIDTH + PLACES) * sizeof(float);
  for (int index = 0; index < caller_count; ++index) {
    callers[index] =
        (struct caller){.seed = index, .input = allocate(bytes), .output = allocate(bytes)};
  }
  for (int index = 1; index < caller_count; ++index) {
    REQUIRE(pthread_create(&callers[index].thread, NULL, call_many, &callers[index]) == 0);
  }
  call_many(&callers[0]);
  for (int index = 1; index < caller_count; ++index) {
    pthread_join(callers[index].thread, NULL);
  }
  api->unload(model);
  printf("%d\n", count_threads());
  return 0;
}
