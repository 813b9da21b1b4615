/* The C interface of every Frit artifact.
 *
 * An artifact exports one function, `const frit_api *NAME_api(uint32_t version)`. Pass it
 * FRIT_API_VERSION; it returns null if the artifact is older than this header.
 *
 * A struct that starts with `size` may grow at its end. Zero it, then set `size` to its sizeof.
 * No function prints, exits or aborts. */
#ifndef FRIT_RUNTIME_H
#define FRIT_RUNTIME_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FRIT_API_VERSION 1

/* What each function that returns int returns. Later versions may add failures. */
enum frit_status {
  FRIT_OK = 0,
  FRIT_INVALID_ARGUMENT = 1,   /* a wrong shape, type, range, capacity or pointer */
  FRIT_INVALID_WEIGHTS = 2,    /* a file that is missing or broken, or a weight that does not fit */
  FRIT_UNSUPPORTED_DEVICE = 3, /* the processor, driver or GPU cannot run this artifact */
  FRIT_OUT_OF_MEMORY = 4,
  FRIT_INDEX_OUT_OF_RANGE = 5, /* the outputs and the state that the call wrote are undefined */
  FRIT_DEVICE_ERROR = 6,
  FRIT_INTERNAL_ERROR = 7,
  FRIT_INVALID_VALUE = 8, /* such as an integer divisor of 0; what the call wrote is undefined */
  FRIT_STOPPED = 9        /* by a flag; the outputs and the state are as they were */
};

enum frit_type {
  FRIT_BOOL = 1, /* one byte, which holds 0 or 1 */
  FRIT_I8 = 2,
  FRIT_I16 = 3,
  FRIT_I32 = 4,
  FRIT_I64 = 5,
  FRIT_U8 = 6,
  FRIT_U16 = 7,
  FRIT_U32 = 8,
  FRIT_U64 = 9,
  FRIT_F16 = 10,
  FRIT_BF16 = 11,
  FRIT_F32 = 12,
  FRIT_F64 = 13,
  FRIT_F8E4M3 = 14,
  FRIT_F8E5M2 = 15
};

/* Written only when a function fails. A function may be given null in its place. */
typedef struct frit_error {
  int32_t status;
  char message[1020]; /* UTF-8, and always terminated */
} frit_error;

/* Dense and row-major. `data` needs only its element's alignment, and is device memory for a CUDA
 * artifact. `shape` is always host memory.
 *
 * For an output, the artifact sets `type`, `rank` and the extents in `shape`. Beforehand, `type` is
 * 0 or the right type, and `shape` is null or has room for `rank` extents. */
typedef struct frit_tensor {
  void *data;
  uint64_t capacity; /* the bytes at `data` */
  int64_t *shape;
  int32_t rank;
  int32_t type; /* a frit_type */
} frit_tensor;

/* No output may overlap an input, another output or the state. */
typedef struct frit_call {
  uint32_t size;
  uint32_t entry;
  uint32_t input_count;
  uint32_t output_count;
  const frit_tensor *inputs;
  frit_tensor *outputs;
  void *state;  /* the caller's, so that two conversations are two buffers; see `state_bytes` */
  void *stream; /* a CUstream or cudaStream_t of the primary context; null is the default stream */
} frit_call;

/* The weights are in the safetensors format. Give `path`, or `data` and `bytes`. Neither is needed
 * once `load` returns. */
typedef struct frit_weights {
  uint32_t size;
  int32_t device;   /* the ordinal of the CUDA device; 0 for a CPU artifact */
  const char *path; /* a file, the .json index of several, or a folder that has one of those */
  const void *data; /* host memory */
  uint64_t bytes;
  int64_t threads; /* that prepare the weights on a CPU, as in frit_options */
} frit_weights;

/* Weights that are tensors already, in the order of "weights" in `describe`. */
typedef struct frit_weight_tensors {
  uint32_t size;
  int32_t device;
  const frit_tensor *tensors;
  uint32_t count;
  int32_t threads;
  /* Nonzero if the tensors are in a CUDA artifact's device memory, with no write pending. */
  int32_t on_device;
  /* Nonzero lets the model use their data without a copy, so that it must outlive the model. */
  int32_t borrowed;
} frit_weight_tensors;

/* Parts are equal, and in the order of the ranks. */
enum frit_operation {
  FRIT_ALL_REDUCE = 0,     /* combines all the inputs, in place */
  FRIT_ALL_GATHER = 1,     /* has each input as a part of the output */
  FRIT_REDUCE_SCATTER = 2, /* gives each rank its part of the combined inputs */
  FRIT_ALL_TO_ALL = 3,     /* gives each rank its part of every input */
  FRIT_BROADCAST = 4       /* gives each the root's input, in place */
};

enum frit_combine { FRIT_ADD = 0, FRIT_MULTIPLY = 1, FRIT_MAXIMUM = 2, FRIT_MINIMUM = 3 };

typedef struct frit_collective {
  int32_t operation; /* a frit_operation */
  int32_t combine;   /* a frit_combine */
  int32_t type;      /* a frit_type */
  int32_t root;
  const void *input;
  void *output;
  uint64_t elements; /* of the input */
} frit_collective;

/* The caller's own collectives. Each function returns FRIT_OK, or else writes a message. On CUDA,
 * `start` is to follow the work on `stream`, and `wait` need only make that stream wait. */
typedef struct frit_transport {
  void *user;
  int (*start)(void *user, const frit_collective *collective, void *stream, frit_error *error);
  /* For the oldest that has not been waited for. */
  int (*wait)(void *user, void *stream, frit_error *error);
} frit_transport;

typedef struct frit_options {
  uint32_t size;
  /* That a call uses on a CPU, with the caller's. 0 is OMP_NUM_THREADS, or else one for each core
   * that the affinity mask and the cgroups' quotas allow. */
  int32_t threads;
  /* Nonzero takes them from OpenMP, for a caller that has parallel regions between its calls, whose
   * idle threads would hold the cores. Such regions must work in this process. */
  int32_t openmp;
  /* For a model with collectives: this process among so many, and either a transport or an
   * ncclComm_t. That must outlive the context. */
  int32_t rank;
  int32_t ranks;
  const frit_transport *transport;
  void *nccl;
  /* Unless this is nonzero, the first call starts with an all-gather of 8 bytes, by which the
   * ranks check that their artifacts have the same collectives. That waits for a GPU. */
  int32_t ranks_agree;
  /* How long a call on `nccl` may take once the GPU has started it; 0 is ten minutes. Past that, or
   * if NCCL has lost a rank, the communicator is aborted, and `wait` and all later calls fail. */
  uint32_t timeout_milliseconds;
} frit_options;

/* Prepared weights. It is immutable, and any number of threads may share it. */
typedef struct frit_model frit_model;
/* The memory that calls work in. It serves one call at a time. */
typedef struct frit_context frit_context;

typedef struct frit_api {
  uint32_t size;

  /* JSON that lives as long as the library: entries, names, types and ranges. */
  const char *(*describe)(void);

  /* `weights` may be null if the model has none. */
  int (*load)(const frit_weights *weights, frit_model **model, frit_error *error);
  /* The memory is released once the model's contexts are destroyed too. Null is allowed. */
  void (*unload)(frit_model *model);

  /* `options` may be null. */
  int (*create_context)(const frit_model *model, const frit_options *options,
                        frit_context **context, frit_error *error);
  /* Waits for the context's calls first. Null is allowed. */
  void (*destroy_context)(frit_context *context);

  /* Checks the inputs' types and shapes, and describes the outputs, without touching any data. An
   * output whose `data` is null also gets the `capacity` that it needs. Where the data decide a
   * shape, both are upper bounds: `run` gives the true shape, and needs room for that alone. */
  int (*infer_shapes)(const frit_model *model, frit_call *call, frit_error *error);

  /* The size of a state buffer, which is 0 if the model has no state. Any buffer from malloc, or
   * from cudaMalloc for a CUDA artifact, is aligned well enough. Copying its bytes copies it. */
  uint64_t (*state_bytes)(const frit_model *model);
  /* Gives a state buffer its initial value, which it needs before its first call. */
  int (*reset_state)(const frit_model *model, void *state, void *stream, frit_error *error);

  /* On a CPU, the outputs are ready when this returns. On CUDA, the call is queued on its stream,
   * unless an earlier one has met a fault by now: that is then reported in its place. */
  int (*run)(frit_context *context, const frit_call *call, frit_error *error);
  /* Waits for the context's calls, and reports faults that they found on the device. */
  int (*wait)(frit_context *context, frit_error *error);

  /* As `load`. An older artifact lacks it, which shows in this table's `size`. */
  int (*load_tensors)(const frit_weight_tensors *weights, frit_model **model, frit_error *error);

  /* Makes the random numbers of the calls with this state, and with copies of it, follow from
   * `seed` alone, until `reset_state`. Without it they never repeat. An older artifact lacks it. */
  int (*seed_state)(const frit_model *model, void *state, uint64_t seed, void *stream,
                    frit_error *error);

  /* As `run`, but a loop of the model looks at `stop` before each step, and ends the call if it is
   * not 0. Another thread or a signal handler may set it. An older artifact lacks this. */
  int (*run_until)(frit_context *context, const frit_call *call, const volatile int32_t *stop,
                   frit_error *error);
} frit_api;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
