#pragma once

// What the stand-in driver and a kernel that was compiled for the host know of each other. Every
// kernel includes this, so it includes nothing.

namespace shim {

constexpr unsigned warp_size = 32;
// All that a block of an H100 can have.
constexpr unsigned most_shared_bytes = 227 * 1024;

using Word = unsigned long long;

struct Point {
  unsigned x, y, z;
};

// What the lanes of a warp brought to a meeting. Only the lanes of `present` came.
struct Meeting {
  unsigned present;
  Word values[warp_size];
};

// The device, as the running thread sees it.
struct Device {
  Point thread, block, threads, blocks;
  unsigned lane;
  // Waits for the block. All threads must do so at one `line` of the kernel.
  void (*synchronize)(int line);
  // Waits for the lanes of `mask`.
  const Meeting *(*meet)(unsigned mask, Word value);
  // Ends the process.
  void (*report)(const char *fault);
};

// A kernel NAME exports one of these as NAME_on_host.
struct Kernel {
  void (*run_thread)(const Device *device, void *const *parameters);
  // Ends with a 0.
  const unsigned *parameter_bytes;
  unsigned char *shared;
};

}  // namespace shim
