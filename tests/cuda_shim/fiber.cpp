#include "fiber.h"

#include <sys/mman.h>

#include <new>

// Saves the registers that a call must keep on this stack, and takes them from another.
extern "C" void shim_switch_stack(void **save, void *next);
asm(R"(
  .pushsection .text
  .globl shim_switch_stack
  .hidden shim_switch_stack
shim_switch_stack:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .popsection
)");

namespace shim {
namespace {

constexpr size_t stack_bytes = size_t{512} * 1024;
constexpr size_t guard_bytes = size_t{64} * 1024;
constexpr int saved_registers = 6;

std::byte *map_stack() {
  void *stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, guard_bytes, PROT_NONE) != 0) {
    throw std::bad_alloc();
  }
  return static_cast<std::byte *>(stack);
}

}  // namespace

Fiber::Fiber() : stack_(map_stack()) {}

Fiber::~Fiber() {
  munmap(stack_, stack_bytes);
}

void Fiber::start(void (*entry)()) {
  // The switch returns into `entry`, which finds a null return address above it, as if called.
  auto *top = reinterpret_cast<void **>(stack_ + stack_bytes);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void *>(entry);
  own_ = static_cast<void *>(top - 2 - saved_registers);
}

void Fiber::resume() {
  shim_switch_stack(&caller_, own_);
}

void Fiber::suspend() {
  shim_switch_stack(&own_, caller_);
}

}  // namespace shim
