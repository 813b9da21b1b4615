// The C interface: it checks pointers, and turns every exception into a status.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <new>

#include "frit/runtime.h"
#include "runtime/context.h"
#include "runtime/faults.h"
#include "runtime/image.h"
#include "runtime/model.h"
#include "runtime/seeds.h"
#include "runtime/snapshot.h"

// Contexts share the model, so that they and it may be destroyed in any order.
struct frit_model {
  std::shared_ptr<const frit::runtime::Model> shared;
};

struct frit_context : frit::runtime::Context {
  using Context::Context;
};

namespace frit::runtime {
namespace {

static_assert(info_of(ElementType::boolean).code == FRIT_BOOL &&
              info_of(ElementType::f64).code == FRIT_F64);

constexpr int64_t max_threads = 1024;

int report(frit_error *error, int status, const char *message) {
  if (error != nullptr) {
    size_t length = strnlen(message, sizeof error->message - 1);
    // A message that is too long is cut between characters.
    while (length > 0 && (static_cast<unsigned char>(message[length]) & 0xC0) == 0x80) {
      --length;
    }
    error->status = status;
    *std::copy_n(message, length, error->message) = '\0';
  }
  return status;
}

template <typename Body>
int guarded(frit_error *error, const Body &body) {
  try {
    body();
    return FRIT_OK;
  } catch (const Failure &failure) {
    return report(error, failure.status(), failure.what());
  } catch (const std::bad_alloc &) {
    return report(error, FRIT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &exception) {
    return report(error, FRIT_INTERNAL_ERROR, exception.what());
  }
}

template <typename Object>
Object &required(Object *pointer, const char *name) {
  if (pointer == nullptr) {
    refuse(FRIT_INVALID_ARGUMENT, "`", name, "` is null");
  }
  return *pointer;
}

// Checks a struct of settings. What it lacks, because it is null or has since grown, is zeros.
template <typename Settings>
Settings settings_of(const Settings *given, const char *name, size_t least = sizeof(Settings)) {
  Settings settings = {};
  if (given == nullptr) {
    return settings;
  }
  if (given->size < least) {
    refuse(FRIT_INVALID_ARGUMENT, "`size` must be sizeof(", name, "), but is ", given->size);
  }
  if (given->threads < 0 || given->threads > max_threads) {
    refuse(FRIT_INVALID_ARGUMENT, "`threads` must be in 0..", max_threads, ", but is ",
           given->threads);
  }
  std::memcpy(&settings, given, std::min<size_t>(given->size, sizeof settings));
  return settings;
}

const char *describe() {
  return static_cast<const char *>(frit_image_plan);
}

int load(const frit_weights *weights, frit_model **model, frit_error *error) {
  return guarded(error, [&] {
    required(model, "model") = nullptr;
    *model = new frit_model{std::make_shared<Model>(settings_of(weights, "frit_weights"))};
  });
}

int load_tensors(const frit_weight_tensors *weights, frit_model **model, frit_error *error) {
  return guarded(error, [&] {
    required(model, "model") = nullptr;
    *model = new frit_model{std::make_shared<Model>(settings_of(weights, "frit_weight_tensors"))};
  });
}

void unload(frit_model *model) {
  delete model;
}

int create_context(const frit_model *model, const frit_options *options, frit_context **context,
                   frit_error *error) {
  return guarded(error, [&] {
    required(context, "context") = nullptr;
    const auto settings = settings_of(options, "frit_options", offsetof(frit_options, openmp));
    *context = new frit_context(required(model, "model").shared, settings);
  });
}

void destroy_context(frit_context *context) {
  delete context;
}

int infer_shapes(const frit_model *model, frit_call *call, frit_error *error) {
  return guarded(error, [&] {
    const Entry &entry = checked_entry(required(model, "model").shared->program(), call);
    Values values;
    bind_shapes(entry, *call, values);
    bound_outputs(entry, *call, values);
  });
}

uint64_t state_bytes(const frit_model *model) {
  return model == nullptr ? 0 : model->shared->program().state_bytes;
}

int reset_state(const frit_model *model, void *state, void *stream, frit_error *error) {
  return guarded(error, [&] { required(model, "model").shared->reset_state(state, stream); });
}

int seed_state(const frit_model *model, void *state, uint64_t seed, void *stream,
               frit_error *error) {
  return guarded(error, [&] { write_seed(*required(model, "model").shared, state, seed, stream); });
}

int run_until(frit_context *context, const frit_call *call, const volatile int32_t *stop,
              frit_error *error) {
  return guarded(error, [&] { required(context, "context").run(call, {}, stop); });
}

int run(frit_context *context, const frit_call *call, frit_error *error) {
  return run_until(context, call, nullptr, error);
}

int wait(frit_context *context, frit_error *error) {
  return guarded(error, [&] { required(context, "context").wait(); });
}

constexpr frit_api table = {.size = sizeof(frit_api),
                            .describe = describe,
                            .load = load,
                            .unload = unload,
                            .create_context = create_context,
                            .destroy_context = destroy_context,
                            .infer_shapes = infer_shapes,
                            .state_bytes = state_bytes,
                            .reset_state = reset_state,
                            .run = run,
                            .wait = wait,
                            .load_tensors = load_tensors,
                            .seed_state = seed_state,
                            .run_until = run_until};

constexpr ProbeTable probe_table = {
    .bind = [](frit_context *context, const frit_call *call,
               frit_error *error) { return guarded(error, [&] { context->bind(call); }); },
    .describe = [](frit_context *context, uint32_t launch,
                   LaunchView *view) { return context->describe(launch, *view); },
    .run =
        [](frit_context *context, const uint32_t *launches, uint32_t count, frit_error *error) {
          return guarded(error, [&] { context->run({launches, count}); });
        }};

constexpr BackendTable backend_table = {
    .run = [](frit_context *context, const MultiTensorCall *list,
              frit_error *error) { return guarded(error, [&] { context->run(*list); }); },
    .measure_arena =
        [](const frit_model *model, const frit_call *call, uint64_t *bytes, frit_error *error) {
          return guarded(error, [&] {
            const Entry &entry = checked_entry(model->shared->program(), call);
            Values values;
            bind_shapes(entry, *call, values);
            *bytes = values[entry.sequence.arena_bytes];
          });
        },
    .run_in =
        [](frit_context *context, const frit_call *call, void *arena, uint64_t bytes,
           frit_error *error) {
          return guarded(error,
                         [&] { context->run(call, {static_cast<std::byte *>(arena), bytes}); });
        }};

constexpr FaultTable fault_table = {
    .word_of = [](const frit_context *context) { return context->fault_word(); }};

constexpr SnapshotTable snapshot_table = {
    .measure =
        [](const frit_model *model, uint64_t *bytes, frit_error *error) {
          return guarded(error, [&] { *bytes = model->shared->snapshot_bytes(); });
        },
    .save =
        [](const frit_model *model, std::byte *snapshot, frit_error *error) {
          return guarded(error, [&] { model->shared->save(snapshot); });
        },
    .load =
        [](const frit_weights *snapshot, frit_model **model, frit_error *error) {
          const std::span bytes(static_cast<const std::byte *>(snapshot->data), snapshot->bytes);
          return guarded(error, [&] {
            *model = new frit_model{std::make_shared<Model>(bytes, snapshot->device)};
          });
        }};

}  // namespace
}  // namespace frit::runtime

const frit_api *frit_runtime_table(uint32_t version) {
  if (version == frit::runtime::probe_version) {
    return reinterpret_cast<const frit_api *>(&frit::runtime::probe_table);
  }
  if (version == frit::runtime::backend_version) {
    return reinterpret_cast<const frit_api *>(&frit::runtime::backend_table);
  }
  if (version == frit::runtime::fault_version) {
    return reinterpret_cast<const frit_api *>(&frit::runtime::fault_table);
  }
  if (version == frit::runtime::snapshot_version) {
    return reinterpret_cast<const frit_api *>(&frit::runtime::snapshot_table);
  }
  return version >= 1 && version <= FRIT_API_VERSION ? &frit::runtime::table : nullptr;
}
