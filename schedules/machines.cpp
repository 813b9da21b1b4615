#include "schedules/machines.h"

#include <algorithm>
#include <array>

#include "schedules/cuda/mma/tensor_cores.h"

namespace frit {
namespace {

struct Gpu {
  int capability;
  int multiprocessors;
  int shared_kilobytes;   // a block
  double terabytes;       // a second
  double half_teraflops;  // dense, as reached
  double link_gigabytes;  // a second each way: four fifths of NVLink's, or of PCIe's
};

// Each row is the largest card of its kind, and stands for the later ones up to the next row.
constexpr std::array gpus = {
    Gpu{80, 108, 163, 1.8, 270, 240}, Gpu{86, 84, 99, 0.85, 130, 25},
    Gpu{89, 142, 99, 0.9, 300, 25},   Gpu{90, 132, 227, 4, 700, 360},
    Gpu{100, 148, 227, 7, 1400, 720}, Gpu{120, 170, 99, 1.6, 200, 50},
};

Machine gpu_for(const Target &target) {
  const auto after =
      std::ranges::upper_bound(gpus, cuda::capability_of(target), {}, &Gpu::capability);
  const Gpu &gpu = after[-1];
  // Code without the suffix "a" also runs on later cards, so it counts on the least that any has.
  const int shared_kilobytes =
      target.architectures.at(0).ends_with('a')
          ? gpu.shared_kilobytes
          : std::ranges::min(gpus, {}, &Gpu::shared_kilobytes).shared_kilobytes;
  return {.cores = gpu.multiprocessors,
          .shared_bytes = int64_t{shared_kilobytes} << 10,
          .launch_microseconds = 2,
          .op_microseconds = 0.01,
          .bytes_per_microsecond = gpu.terabytes * 1e6,
          .additions_per_microsecond = 2e7 * gpu.multiprocessors / 132,
          .products_per_microsecond = gpu.half_teraflops * 1e6 / 2,
          .block_rows = 64,
          .block_columns = 64,
          .aligns_vectors = true,
          .overlaps_launches = true,
          .runs_behind_host = true,
          .link = {.latency = 15, .bytes_per_microsecond = gpu.link_gigabytes * 1e3}};
}

// Two cores of a server, on an Ethernet of 10 Gbit/s.
Machine processor_for(const Target &target) {
  return {.cores = 2,
          .cache_bytes = vector_lanes(target) > 8 ? 768 << 10 : 384 << 10,
          .launch_microseconds = 1,
          .bytes_per_microsecond = 4e4,
          .additions_per_microsecond = 6e4,
          .products_per_microsecond = 1.1e4 * vector_lanes(target),
          .block_rows = 16,
          .block_columns = 64,
          .link = {.latency = 200, .bytes_per_microsecond = 1e3}};
}

}  // namespace

Machine machine_for(const Target &target) {
  Machine machine = target.backend == Backend::cuda ? gpu_for(target) : processor_for(target);
  machine.target = target;
  const auto enlist = [&](std::string_view backend, const KernelFamily &family) {
    if (backend == "any" || backend == name_of(target.backend)) {
      machine.families.push_back(&family);
    }
  };
#define FRIT_FAMILY(target, name) enlist(#target, target::name##_family);
#include "schedules/families.def"
#undef FRIT_FAMILY
  return machine;
}

}  // namespace frit
