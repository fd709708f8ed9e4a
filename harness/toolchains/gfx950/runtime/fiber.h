// Each lane runs on a stack of its own. swapcontext would cost a system call for every switch.
#pragma once
#include <sys/mman.h>

#include "module.h"

namespace gfx950 {

// The odd size spreads the stacks' tops over the cache's sets.
constexpr uint64_t kStackBytes = (256 << 10) + 17 * 64;
inline char* const stacks = static_cast<char*>(mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

using Fiber = void*;  // the stack pointer of one that is not running

__attribute__((naked, noinline)) static void switch_fiber(Fiber* from, Fiber to) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

// `entry` must never return.
inline Fiber new_fiber(int thread, void (*entry)()) {
  void** top = reinterpret_cast<void**>(stacks + (thread + 1) * kStackBytes);
  top[-2] = reinterpret_cast<void*>(entry);  // for `ret`, which leaves the stack aligned as after a call
  return top - 8;
}

inline bool is_on_stack(int thread, const char* address) {
  return uint64_t(address - (stacks + thread * kStackBytes)) < kStackBytes;
}

}  // namespace gfx950
