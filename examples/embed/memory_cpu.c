#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

void *allocate(size_t bytes) {
  void *data = malloc(bytes);
  if (data == NULL) {
    fprintf(stderr, "out of memory\n");
    exit(1);
  }
  return data;
}

void copy_in(void *to, const void *from_host, size_t bytes) {
  memcpy(to, from_host, bytes);
}

void copy_out(void *to_host, const void *from, size_t bytes) {
  memcpy(to_host, from, bytes);
}
