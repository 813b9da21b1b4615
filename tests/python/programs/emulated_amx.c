/* Preloaded, this runs AMX's instructions from the signal that a processor without them raises.
 *
 * It decodes the machine code, and aborts where the hardware would fault. At exit it prints how
 * many products it ran. With REFUSE_AMX set, it answers as a system that does not grant AMX. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };

static _Thread_local struct {
  uint8_t palette, reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} shapes;
static _Thread_local uint32_t tiles[8][16][16];
static atomic_long products;
static atomic_int is_granted;

static void require(int holds) {
  if (!holds) {
    abort();
  }
}

static float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static void load_shapes(const void *address) {
  memcpy(&shapes, address, sizeof shapes);
  memset(tiles, 0, sizeof tiles);
  require(shapes.palette == 1 && memcmp(shapes.reserved, (uint8_t[15]){0}, 15) == 0);
  for (int tile = 0; tile < 16; ++tile) {
    require(shapes.rows[tile] <= (tile < 8 ? 16 : 0) && shapes.row_bytes[tile] <= 64);
    require((shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0));
  }
}

static uint32_t plus_halves(uint32_t bits, uint32_t a, uint32_t b) {
  float sum = as_float(bits);
  sum += as_float(a << 16) * as_float(b << 16);
  sum += as_float(a & 0xFFFF0000) * as_float(b & 0xFFFF0000);
  memcpy(&bits, &sum, sizeof sum);
  return bits;
}

static uint32_t plus_bytes(uint32_t sum, uint32_t a, uint32_t b) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += (uint32_t)((uint8_t)(a >> shift) * (int8_t)(b >> shift));
  }
  return sum;
}

static void multiply(int sums, int left, int right, int has_bytes) {
  require(sums != left && sums != right && left != right && shapes.rows[sums] > 0);
  require(shapes.rows[sums] == shapes.rows[left]);
  require(shapes.row_bytes[sums] == shapes.row_bytes[right]);
  require(shapes.row_bytes[left] == 4 * shapes.rows[right]);
  for (int row = 0; row < shapes.rows[sums]; ++row) {
    for (int column = 0; column < shapes.row_bytes[sums] / 4; ++column) {
      uint32_t *sum = &tiles[sums][row][column];
      for (int step = 0; step < shapes.rows[right]; ++step) {
        *sum = (has_bytes ? plus_bytes : plus_halves)(*sum, tiles[left][row][step],
                                                      tiles[right][step][column]);
      }
    }
  }
  ++products;
}

static void emulate(int signal_number, siginfo_t *information, void *context) {
  static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
  (void)signal_number, (void)information;
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const uint8_t *code = (const uint8_t *)registers[REG_RIP];
  require(is_granted && code[0] == 0xC4 && (code[1] & 0x1F) == 2 && (code[2] & 0x84) == 0);
  const int high_index = code[1] & 0x40 ? 0 : 8, high_base = code[1] & 0x20 ? 0 : 8;
  const int prefix = code[2] & 3, third = ~code[2] >> 3 & 15, opcode = code[3];
  const int mode = code[4] >> 6, tile = code[4] >> 3 & 7;
  int base = code[4] & 7;
  code += 5;

  greg_t stride = 0;
  if (mode != 3 && base == 4) {
    const int index = high_index + (*code >> 3 & 7);
    stride = index == 4 ? 0 : registers[places[index]] << (*code >> 6);
    base = *code++ & 7;
  }
  require(mode != 0 || base != 5);
  int32_t offset = mode == 1 ? (int8_t)*code++ : 0;
  if (mode == 2) {
    memcpy(&offset, code, sizeof offset);
    code += sizeof offset;
  }
  char *address = (char *)registers[places[high_base + base]] + offset;

  if (opcode == 0x49 && mode != 3 && prefix == NO_PREFIX) {
    load_shapes(address + stride);
  } else if (opcode == 0x49 && mode != 3 && prefix == PREFIX_66) {
    memcpy(address + stride, &shapes, sizeof shapes);
  } else if (opcode == 0x4B && (prefix == PREFIX_F2 || prefix == PREFIX_F3)) {
    require(shapes.rows[tile] > 0);
    for (int row = 0; row < shapes.rows[tile]; ++row, address += stride) {
      prefix == PREFIX_F2 ? memcpy(tiles[tile][row], address, shapes.row_bytes[tile])
                          : memcpy(address, tiles[tile][row], shapes.row_bytes[tile]);
    }
  } else {
    require(mode == 3 &&
            (opcode == 0x5C ? prefix == PREFIX_F3 : opcode == 0x5E && prefix == PREFIX_66));
    multiply(tile, base, third, opcode == 0x5E);
  }
  registers[REG_RIP] = (greg_t)code;
}

long syscall(long number, ...) {
  long given[6];
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; ++index) {
    given[index] = va_arg(list, long);
  }
  va_end(list);
  const int asks = number == SYS_arch_prctl && (int)given[0] == 0x1023 && (int)given[1] == 18;
  if (asks && getenv("REFUSE_AMX") != NULL) {
    errno = EPERM;
    return -1;
  }
  long (*const real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  const long result = real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
  if (asks && result != 0) {
    const struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
    is_granted = 1;
  }
  return asks ? 0 : result;
}

__attribute__((destructor)) static void report(void) {
  printf("emulated %ld\n", (long)products);
}
