/* classify A B C D    prints the probability of each class, for a sample with these features. */
#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

enum { FEATURES = 4, CLASSES = 3 };

static frit_error error;

static void check(int status) {
  if (status != FRIT_OK) {
    fprintf(stderr, "%s\n", error.message);
    exit(1);
  }
}

int main(int count, char **arguments) {
  if (count != 1 + FEATURES) {
    fprintf(stderr, "usage: classify A B C D\n");
    return 2;
  }
  float features[FEATURES];
  for (int index = 0; index < FEATURES; ++index) {
    features[index] = strtof(arguments[1 + index], NULL);
  }

  const frit_api *api = classifier_api(FRIT_API_VERSION);
  const frit_weights weights = {.size = sizeof weights, .path = WEIGHTS};
  frit_model *model = NULL;
  frit_context *context = NULL;
  check(api->load(&weights, &model, &error));
  check(api->create_context(model, NULL, &context, &error));

  int64_t shape[] = {1, FEATURES};
  const frit_tensor input = {features, sizeof features, shape, 2, FRIT_F32};
  frit_tensor output = {0};
  frit_call call = {.size = sizeof call,
                    .entry = CLASSIFIER_ENTRY_MAIN,
                    .input_count = 1,
                    .output_count = 1,
                    .inputs = &input,
                    .outputs = &output};
  check(api->infer_shapes(model, &call, &error));
  float *probabilities = output.data = malloc(output.capacity);
  check(api->run(context, &call, &error));
  check(api->wait(context, &error));

  for (int index = 0; index < CLASSES; ++index) {
    printf("%.7f\n", probabilities[index]);
  }
  free(probabilities);
  api->destroy_context(context);
  api->unload(model);
  return 0;
}
