/* Calls a model whose inputs are matrices, where Python cannot load it.
 *
 *   call_with_files WEIGHTS OUTPUT [INPUT float32|int64 ROWS COLUMNS]...
 *
 * Its one output, and each input, is a file of bare elements. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static frit_error error;

static void require(int holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "%s\n", message);
    exit(1);
  }
}

static frit_tensor read_input(char **words, int64_t *shape) {
  const int is_float = strcmp(words[1], "float32") == 0;
  shape[0] = atoi(words[2]);
  shape[1] = atoi(words[3]);
  const size_t bytes = shape[0] * shape[1] * (is_float ? sizeof(float) : sizeof(int64_t));
  const frit_tensor input = {malloc(bytes), bytes, shape, 2, is_float ? FRIT_F32 : FRIT_I64};
  FILE *file = fopen(words[0], "rb");
  require(file != NULL && fread(input.data, 1, bytes, file) == bytes, "cannot read an input");
  fclose(file);
  return input;
}

int main(int count, char **arguments) {
  require(count == 3 + 4 * MODEL_MAIN_INPUTS, "wrong usage");
  const frit_api *api = model_api(FRIT_API_VERSION);
  const frit_weights weights = {.size = sizeof weights, .path = arguments[1]};
  frit_model *model = NULL;
  frit_context *context = NULL;
  require(api->load(&weights, &model, &error) == FRIT_OK, error.message);
  require(api->create_context(model, NULL, &context, &error) == FRIT_OK, error.message);

  int64_t shapes[MODEL_MAIN_INPUTS][2];
  frit_tensor inputs[MODEL_MAIN_INPUTS];
  for (int index = 0; index < MODEL_MAIN_INPUTS; ++index) {
    inputs[index] = read_input(arguments + 3 + 4 * index, shapes[index]);
  }
  frit_tensor output = {0};
  frit_call call = {sizeof call, MODEL_ENTRY_MAIN, MODEL_MAIN_INPUTS, 1, inputs, &output};
  require(api->infer_shapes(model, &call, &error) == FRIT_OK, error.message);
  output.data = malloc(output.capacity);
  require(api->run(context, &call, &error) == FRIT_OK, error.message);

  FILE *file = fopen(arguments[2], "wb");
  require(file != NULL && fwrite(output.data, 1, output.capacity, file) == output.capacity,
          "cannot write the output");
  return fclose(file) != 0;
}
