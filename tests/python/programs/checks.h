/* What the test programs share. They link one of examples/embed's files for memory. */
#include <stdio.h>
#include <stdlib.h>

#include "memory.h"

#define REQUIRE(condition)                                            \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                        \
    }                                                                 \
  } while (0)

#define SUCCEED(function, ...)                                           \
  do {                                                                   \
    frit_error error;                                                    \
    if (function(__VA_ARGS__, &error) != FRIT_OK) {                      \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, error.message); \
      exit(1);                                                           \
    }                                                                    \
  } while (0)

static inline void *copy_of(const void *values, size_t bytes) {
  void *data = allocate(bytes);
  copy_in(data, values, bytes);
  return data;
}
