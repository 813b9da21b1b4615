#pragma once

// What the stand-in driver and a kernel that was compiled for the host know of each other. Every
// kernel includes this, so it includes nothing.

namespace shim {

constexpr unsigned warp_size = 32;

using Word = unsigned long long;

struct Point {
  unsigned x, y, z;
};

// What the lanes of a warp brought to a meeting. Only the lanes of `present` came.
struct Meeting {
  unsigned present;
  Word values[warp_size];
};

// An `asm` statement, decoded.
struct Statement;

// The device, as the running thread sees it.
struct Device {
  Point thread, block, threads, blocks;
  unsigned lane;
  // The block's shared memory, and what has the address 0 in the cluster's.
  unsigned char *shared;
  unsigned char *cluster_shared;
  // Waits for the block, and says whether any thread voted. All must do so at one `line`.
  bool (*synchronize)(int line, bool vote);
  // Waits for the lanes of `mask`.
  const Meeting *(*meet)(unsigned mask, Word value);
  // `constraints` has those of the operands one after another, as in "=f+rl".
  const Statement *(*decode)(const char *text, const char *constraints);
  // Takes a Word for each operand: the address of an output, or the bits of an input.
  void (*execute)(const Statement *statement, ...);
  // Ends the process.
  void (*report)(const char *fault);
};

// A kernel NAME exports one of these as NAME_on_host.
struct Kernel {
  void (*run_thread)(void *const *parameters);
  // Ends with a 0.
  const unsigned *parameter_bytes;
  unsigned cluster_blocks;
  int capability;
  Device *device;
};

}  // namespace shim
