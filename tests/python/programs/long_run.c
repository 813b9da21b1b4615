/* Eight threads, with a context each, call x x^T x at changing shapes and check every result.
 *
 *   long_run CALLS
 *
 * It prints the bytes allocated and the bytes resident, after a tenth of the calls and at the end.
 */
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "chain.h"
#include "checks.h"

enum { CALLERS = 8, WIDTH = 16, MAX_ROWS = 24, CASES = 4 * MAX_ROWS };

static const frit_api *api;
static frit_model *model;
static long calls;
static pthread_barrier_t barrier;

/* Inputs and their results, which are exact. */
static struct example {
  int64_t rows;
  float x[MAX_ROWS][WIDTH];
  float y[MAX_ROWS][WIDTH];
} examples[CASES];

static struct caller {
  pthread_t thread;
  unsigned seed;
  float *input;
  float *output;
} callers[CALLERS];

static void make_example(struct example *example, int rows, unsigned seed) {
  example->rows = rows;
  for (int index = 0; index < rows * WIDTH; ++index) {
    example->x[index / WIDTH][index % WIDTH] = (float)(rand_r(&seed) % 7 - 3);
  }
  for (int pair = 0; pair < rows * rows; ++pair) {
    const float *other = example->x[pair % rows];
    float product = 0;
    for (int index = 0; index < WIDTH; ++index) {
      product += example->x[pair / rows][index] * other[index];
    }
    for (int index = 0; index < WIDTH; ++index) {
      example->y[pair / rows][index] += product * other[index];
    }
  }
}

static void call_once(struct caller *caller, frit_context *context, const struct example *example) {
  const uint64_t bytes = example->rows * sizeof example->x[0];
  int64_t shape[] = {example->rows, WIDTH};
  const frit_tensor input = {caller->input, bytes, shape, 2, FRIT_F32};
  frit_tensor output = {.data = caller->output, .capacity = bytes};
  const frit_call call = {sizeof call, CHAIN_ENTRY_MAIN, 1, 1, &input, &output, NULL, NULL};
  copy_in(input.data, example->x, bytes);
  SUCCEED(api->run, context, &call);
  SUCCEED(api->wait, context);
  float y[MAX_ROWS][WIDTH];
  copy_out(y, output.data, bytes);
  for (int index = 0; index < example->rows * WIDTH; ++index) {
    REQUIRE(y[index / WIDTH][index % WIDTH] == example->y[index / WIDTH][index % WIDTH]);
  }
}

static void print_memory_when_all_are_here(const struct caller *caller) {
  pthread_barrier_wait(&barrier);
  if (caller == callers) {
    long pages = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    REQUIRE(fscanf(status, "%*d %ld", &pages) == 1);
    fclose(status);
    const struct mallinfo2 heap = mallinfo2();
    printf("%zu %ld\n", heap.uordblks + heap.hblkhd, pages * sysconf(_SC_PAGESIZE));
  }
  pthread_barrier_wait(&barrier);
}

/* On CUDA, a thread that copies needs the device's context. Elsewhere these two are null. */
__attribute__((weak)) int cuDevicePrimaryCtxRetain(void **context, int device);
__attribute__((weak)) int cuCtxPushCurrent_v2(void *context);

static void enter_device(void) {
  void *context = NULL;
  REQUIRE(cuDevicePrimaryCtxRetain == NULL ||
          (cuDevicePrimaryCtxRetain(&context, 0) == 0 && cuCtxPushCurrent_v2(context) == 0));
}

static void *call_many(void *argument) {
  struct caller *caller = argument;
  const frit_options options = {.size = sizeof options, .threads = 1};
  frit_context *context = NULL;
  enter_device();
  SUCCEED(api->create_context, model, &options, &context);
  for (long call = 1; call <= calls; ++call) {
    call_once(caller, context, &examples[rand_r(&caller->seed) % CASES]);
    if (call == calls / 10 || call == calls) {
      print_memory_when_all_are_here(caller);
    }
  }
  api->destroy_context(context);
  return NULL;
}

int main(int count, char **arguments) {
  REQUIRE(count == 2);
  calls = atol(arguments[1]);
  static char buffer[256];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  for (int index = 0; index < CASES; ++index) {
    make_example(&examples[index], 1 + index % MAX_ROWS, index);
  }
  const frit_weights weights = {.size = sizeof weights, .threads = 1};
  api = chain_api(FRIT_API_VERSION);
  SUCCEED(api->load, &weights, &model);

  pthread_barrier_init(&barrier, NULL, CALLERS);
  for (int index = 0; index < CALLERS; ++index) {
    const size_t bytes = sizeof examples[0].x;
    callers[index] =
        (struct caller){.seed = index, .input = allocate(bytes), .output = allocate(bytes)};
  }
  for (int index = 0; index < CALLERS; ++index) {
    REQUIRE(pthread_create(&callers[index].thread, NULL, call_many, &callers[index]) == 0);
  }
  for (int index = 0; index < CALLERS; ++index) {
    pthread_join(callers[index].thread, NULL);
  }
  api->unload(model);
  return 0;
}
