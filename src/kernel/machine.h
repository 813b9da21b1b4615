#pragma once

#include <cstdint>
#include <vector>

#include "ir/dim.h"
#include "target/target.h"

namespace frit {

struct KernelFamily;

// What joins a machine to those of the other ranks.
struct Link {
  double latency = 0;  // in microseconds, of a collective however small
  double bytes_per_microsecond = 0;

  // Around a ring, for one of schema/collectives.h whose operand has so many bytes.
  double microseconds(int operation, double bytes, int64_t ranks) const;
};

// What is known of the machine that one architecture's kernels are chosen for.
struct Machine {
  Target target;
  // Each has the kernels of some ops. Of those that accept a kernel, the quickest makes it.
  std::vector<const KernelFamily *> families;

  int cores = 0;             // or multiprocessors
  int64_t shared_bytes = 0;  // that one block of threads can have
  int64_t cache_bytes = 0;   // of a core's own cache, that a tile can count on
  double launch_microseconds = 0;
  // What each op adds to a kernel however few its elements, where a thread takes them in turn.
  double op_microseconds = 0;
  double bytes_per_microsecond = 0;
  double additions_per_microsecond = 0;
  double products_per_microsecond = 0;  // multiply-adds, by its matrix instructions
  // A contraction evaluates each operand once for every block of this many rows or columns.
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  // Whether a vector must start on its own boundary, so that it matters which buffers do.
  bool aligns_vectors = false;
  // Whether a kernel may run beside others, and read its weights before those have ended, as with
  // programmatic dependent launch (PDL).
  bool overlaps_launches = false;
  // Whether the host queues kernels ahead, and so must wait to read a size.
  bool runs_behind_host = false;
  Link link;
};

// The value of an extent at the size that plans are made for: each symbol as near to 64 as it goes.
// Any axes that it names take the values given.
double nominal(const Dim &extent, const std::vector<int64_t> &axes = {});

}  // namespace frit
