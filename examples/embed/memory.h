/* The memory that the artifact works on. Link memory_cpu.c or memory_cuda.c. */
#ifndef MEMORY_H
#define MEMORY_H

#include <stddef.h>

/* Each of these exits if it fails. What is allocated lasts until the program ends. */
void *allocate(size_t bytes);
void copy_in(void *to, const void *from_host, size_t bytes);
void copy_out(void *to_host, const void *from, size_t bytes);

#endif
