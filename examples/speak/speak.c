/* speak FILE.wav ID...    says the phonemes with these ids, which the voice's .onnx.json file has.
 *
 * "Hello":  speak hello.wav 1 0 20 0 59 0 24 0 120 0 27 0 100 0 2 */
#include <stdio.h>
#include <stdlib.h>

#include "voice.h"

static frit_error error;

static void stop(const char *message, const char *subject) {
  fprintf(stderr, "%s%s\n", message, subject);
  exit(1);
}

static void check(int status) {
  if (status != FRIT_OK) {
    stop(error.message, "");
  }
}

static void *allocate(size_t bytes) {
  void *data = malloc(bytes);
  if (data == NULL) {
    stop("out of memory", "");
  }
  return data;
}

static int64_t id_in(const char *text) {
  char *end = NULL;
  const int64_t id = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || id < 0) {
    stop("this is not a phoneme's id: ", text);
  }
  return id;
}

/* One channel of 16 bits, on a little-endian machine. */
static void write_wav(const char *path, const float *samples, uint32_t count) {
  const struct {
    char riff[4];
    uint32_t rest;
    char wave_format[8];
    uint32_t format_bytes;
    uint16_t encoding, channels;
    uint32_t rate, bytes_a_second;
    uint16_t frame_bytes, bits;
    char data[4];
    uint32_t data_bytes;
  } header = {"RIFF",      36 + 2 * count,  "WAVEfmt ", 16, 1,      1,
              SAMPLE_RATE, 2 * SAMPLE_RATE, 2,          16, "data", 2 * count};

  FILE *file = fopen(path, "wb");
  if (file == NULL) {
    stop("cannot write ", path);
  }
  fwrite(&header, sizeof header, 1, file);
  for (uint32_t index = 0; index < count; ++index) {
    const int16_t level = (int16_t)(samples[index] * INT16_MAX); /* The voice ends in a tanh. */
    fwrite(&level, sizeof level, 1, file);
  }
  if (ferror(file) || fclose(file) != 0) {
    stop("cannot write ", path);
  }
}

int main(int count, char **arguments) {
  if (count < 3) {
    fprintf(stderr, "usage: speak FILE.wav ID...\n");
    return 2;
  }
  int64_t length = count - 2;
  int64_t *ids = allocate(length * sizeof *ids);
  for (int64_t index = 0; index < length; ++index) {
    ids[index] = id_in(arguments[2 + index]);
  }
  /* The noise in the sound, the length of a phoneme, and the noise in that length. */
  float scales[] = {0.667F, 1, 0.333F};
  const frit_tensor inputs[] = {
      {ids, length * sizeof *ids, (int64_t[]){1, length}, 2, FRIT_I64},
      {&length, sizeof length, (int64_t[]){1}, 1, FRIT_I64},
      {scales, sizeof scales, (int64_t[]){3}, 1, FRIT_F32},
  };

  const frit_api *api = voice_api(FRIT_API_VERSION);
  const frit_weights weights = {.size = sizeof weights, .path = WEIGHTS};
  frit_model *model = NULL;
  frit_context *context = NULL;
  check(api->load(&weights, &model, &error));
  check(api->create_context(model, NULL, &context, &error));
  void *state = allocate(api->state_bytes(model)); /* which counts the random numbers drawn */
  check(api->reset_state(model, state, NULL, &error));

  int64_t shape[4];
  frit_tensor sound = {.shape = shape, .rank = 4};
  frit_call call = {.size = sizeof call,
                    .input_count = 3,
                    .output_count = 1,
                    .inputs = inputs,
                    .outputs = &sound,
                    .state = state};
  check(api->infer_shapes(model, &call, &error)); /* The shape is a bound, */
  sound.data = allocate(sound.capacity);
  check(api->run(context, &call, &error)); /* and now the true one. */
  check(api->wait(context, &error));
  write_wav(arguments[1], sound.data, (uint32_t)shape[3]);

  free(sound.data);
  free(state);
  free(ids);
  api->destroy_context(context);
  api->unload(model);
  return 0;
}
