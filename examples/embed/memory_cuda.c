/* With the CUDA Toolkit, this would be cudaMalloc and cudaMemcpy. Declaring these few functions of
 * the driver lets the demo build without it. */
#include <stdio.h>
#include <stdlib.h>

#include "memory.h"

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuMemAlloc_v2(void **data, size_t bytes);
int cuMemcpyHtoD_v2(void *to, const void *from_host, size_t bytes);
int cuMemcpyDtoH_v2(void *to_host, const void *from, size_t bytes);

static void check(int result) {
  if (result != 0) {
    fprintf(stderr, "CUDA error %d\n", result);
    exit(1);
  }
}

void *allocate(size_t bytes) {
  static void *context = NULL;
  if (context == NULL) {
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxPushCurrent_v2(context));
  }
  void *data = NULL;
  check(cuMemAlloc_v2(&data, bytes));
  return data;
}

void copy_in(void *to, const void *from_host, size_t bytes) {
  check(cuMemcpyHtoD_v2(to, from_host, bytes));
}

void copy_out(void *to_host, const void *from, size_t bytes) {
  check(cuMemcpyDtoH_v2(to_host, from, bytes));
}
