/* Two artifacts in one program: entries, two conversations' state, and a fault. */
#include <string.h>

#include "counter.h"
#include "lookup.h"

/* After the artifacts' headers, each of which must stand alone. */
#include "checks.h"

static void add(const frit_api *api, frit_context *context, void *state, float amount) {
  const float values[4] = {amount, amount, amount, amount};
  int64_t shape[] = {4};
  const frit_tensor input = {copy_of(values, sizeof values), sizeof values, shape, 1, FRIT_F32};
  frit_tensor output = {.data = allocate(sizeof values), .capacity = sizeof values};
  const frit_call call = {sizeof call, COUNTER_ENTRY_ADD, 1, 1, &input, &output, state, NULL};
  SUCCEED(api->run, context, &call);
}

static void expect(const frit_api *api, frit_context *context, void *state, float added,
                   int64_t calls) {
  float total[4];
  int64_t count = -1;
  frit_tensor outputs[COUNTER_READ_OUTPUTS] = {
      [COUNTER_READ_OUTPUT_TOTAL] = {.data = allocate(sizeof total), .capacity = sizeof total},
      [COUNTER_READ_OUTPUT_CALLS] = {.data = allocate(sizeof count), .capacity = sizeof count},
  };
  const frit_call call = {sizeof call, COUNTER_ENTRY_READ, 0, 2, NULL, outputs, state, NULL};
  SUCCEED(api->run, context, &call);
  SUCCEED(api->wait, context);
  copy_out(total, outputs[COUNTER_READ_OUTPUT_TOTAL].data, sizeof total);
  copy_out(&count, outputs[COUNTER_READ_OUTPUT_CALLS].data, sizeof count);
  REQUIRE(total[0] == 10 + added && total[3] == 40 + added);
  REQUIRE(count == calls);
}

static void check_counter(const char *path) {
  const frit_api *api = counter_api(FRIT_API_VERSION);
  const frit_weights weights = {.size = sizeof weights, .path = path};
  frit_model *model = NULL;
  frit_context *context = NULL;
  SUCCEED(api->load, &weights, &model);
  SUCCEED(api->create_context, model, NULL, &context);

  void *first = allocate(api->state_bytes(model));
  void *second = allocate(api->state_bytes(model));
  SUCCEED(api->reset_state, model, first, NULL);
  SUCCEED(api->reset_state, model, second, NULL);
  add(api, context, first, 1);
  add(api, context, second, 100);
  add(api, context, first, 2);
  expect(api, context, first, 3, 2);
  expect(api, context, second, 100, 1);
  SUCCEED(api->reset_state, model, first, NULL);
  expect(api, context, first, 0, 0);

  /* The context keeps the model alive. */
  api->unload(model);
  expect(api, context, second, 100, 1);
  api->destroy_context(context);
}

/* The status of the call, or else of the wait. */
static int look_up(const frit_api *api, frit_context *context, int64_t index, float *found) {
  int64_t shape[] = {1};
  const frit_tensor input = {copy_of(&index, sizeof index), sizeof index, shape, 1, FRIT_I64};
  frit_tensor output = {.data = allocate(sizeof *found), .capacity = sizeof *found};
  const frit_call call = {sizeof call, LOOKUP_ENTRY_MAIN, 1, 1, &input, &output, NULL, NULL};
  int status = api->run(context, &call, NULL);
  status = status != FRIT_OK ? status : api->wait(context, NULL);
  copy_out(found, output.data, sizeof *found);
  return status;
}

static void check_lookup(void) {
  const frit_api *api = lookup_api(FRIT_API_VERSION);
  frit_model *model = NULL;
  frit_context *context = NULL;
  SUCCEED(api->load, NULL, &model);
  SUCCEED(api->create_context, model, NULL, &context);
  float found = 0;
  REQUIRE(look_up(api, context, 5, &found) == FRIT_INDEX_OUT_OF_RANGE);
  REQUIRE(look_up(api, context, -3, &found) == FRIT_OK && found == 3);
  api->destroy_context(context);
  api->unload(model);
}

int main(int count, char **arguments) {
  REQUIRE(count == 2);
  REQUIRE(counter_api(FRIT_API_VERSION + 1) == NULL);
  REQUIRE(strstr(counter_api(FRIT_API_VERSION)->describe(), "\"name\":\"counter\"") != NULL);
  REQUIRE(strstr(lookup_api(FRIT_API_VERSION)->describe(), "\"name\":\"lookup\"") != NULL);
  check_counter(arguments[1]);
  check_lookup();
  return 0;
}
