/* Embeds sentences with a compiled encoder.
 *
 *   embed WEIGHTS < TOKENS
 *
 * TOKENS is the count of sentences, their padded length, and each one's tokens, with 0 as padding.
 * It prints a row of cosine similarities for each sentence, then a call's median microseconds. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "encoder.h"
#include "memory.h"

enum { MAX_BATCH = 32, MAX_LENGTH = 512, WIDTH = 384, TIMED_CALLS = 101 };

static int64_t tokens[MAX_BATCH * MAX_LENGTH];
static int64_t mask[MAX_BATCH * MAX_LENGTH];
static int64_t segments[MAX_BATCH * MAX_LENGTH];
static float hidden[MAX_BATCH * MAX_LENGTH][WIDTH];
static float embeddings[MAX_BATCH][WIDTH];
static frit_error error;

static void check(int status) {
  if (status != FRIT_OK) {
    fprintf(stderr, "%s\n", error.message);
    exit(1);
  }
}

static int64_t read_number(int64_t max) {
  long long number = 0;
  if (scanf("%lld", &number) != 1 || number < 0 || number > max) {
    fprintf(stderr, "expected a number from 0 to %lld\n", (long long)max);
    exit(1);
  }
  return number;
}

static frit_tensor input_of(const int64_t *values, int64_t *shape) {
  const size_t bytes = shape[0] * shape[1] * sizeof(int64_t);
  frit_tensor input = {allocate(bytes), bytes, shape, 2, FRIT_I64};
  copy_in(input.data, values, bytes);
  return input;
}

static int compare_times(const void *left, const void *right) {
  const double difference = *(const double *)left - *(const double *)right;
  return (difference > 0) - (difference < 0);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static double run_and_time(const frit_api *api, frit_context *context, const frit_call *call) {
  double times[TIMED_CALLS];
  for (int index = 0; index < TIMED_CALLS; ++index) {
    const double start = now();
    check(api->run(context, call, &error));
    check(api->wait(context, &error));
    times[index] = now() - start;
  }
  qsort(times, TIMED_CALLS, sizeof(double), compare_times);
  return times[TIMED_CALLS / 2];
}

static double dot(const float *left, const float *right) {
  double sum = 0;
  for (int index = 0; index < WIDTH; ++index) {
    sum += left[index] * right[index];
  }
  return sum;
}

/* A sentence's embedding is the sum over its tokens. */
static void print_similarities(int64_t batch, int64_t length) {
  for (int64_t token = 0; token < batch * length; ++token) {
    for (int index = 0; mask[token] && index < WIDTH; ++index) {
      embeddings[token / length][index] += hidden[token][index];
    }
  }
  for (int64_t row = 0; row < batch; ++row) {
    for (int64_t column = 0; column < batch; ++column) {
      const float *left = embeddings[row];
      const float *right = embeddings[column];
      printf("%.7f ", dot(left, right) / sqrt(dot(left, left) * dot(right, right)));
    }
    printf("\n");
  }
}

int main(int count, char **arguments) {
  if (count != 2) {
    fprintf(stderr, "usage: embed WEIGHTS < TOKENS\n");
    return 2;
  }
  int64_t shape[2];
  shape[0] = read_number(MAX_BATCH);
  shape[1] = read_number(MAX_LENGTH);
  for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
    tokens[index] = read_number(INT64_MAX);
    mask[index] = tokens[index] != 0;
  }

  const frit_api *api = encoder_api(FRIT_API_VERSION);
  const frit_weights weights = {.size = sizeof weights, .path = arguments[1]};
  frit_model *model = NULL;
  frit_context *context = NULL;
  check(api->load(&weights, &model, &error));
  check(api->create_context(model, NULL, &context, &error));

  const frit_tensor inputs[ENCODER_MAIN_INPUTS] = {
      [ENCODER_MAIN_INPUT_INPUT_IDS] = input_of(tokens, shape),
      [ENCODER_MAIN_INPUT_ATTENTION_MASK] = input_of(mask, shape),
      [ENCODER_MAIN_INPUT_TOKEN_TYPE_IDS] = input_of(segments, shape),
  };
  frit_tensor output = {0};
  frit_call call = {.size = sizeof call,
                    .entry = ENCODER_ENTRY_MAIN,
                    .input_count = ENCODER_MAIN_INPUTS,
                    .output_count = ENCODER_MAIN_OUTPUTS,
                    .inputs = inputs,
                    .outputs = &output};
  check(api->infer_shapes(model, &call, &error));
  output.data = allocate(output.capacity);

  const double microseconds = run_and_time(api, context, &call);
  copy_out(hidden, output.data, output.capacity);
  print_similarities(shape[0], shape[1]);
  printf("%.1f\n", microseconds);

  api->destroy_context(context);
  api->unload(model);
  return 0;
}
