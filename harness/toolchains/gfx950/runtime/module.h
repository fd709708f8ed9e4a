// What a translated module hands to the runtime. module.py and instrument.py write the other side of each record.
#pragma once
#include <cstdint>
#include <cstring>

namespace gfx950 {

constexpr int kWaveSize = 64;
constexpr int kMostThreads = 1024;
constexpr uint64_t kLdsBytes = 160 << 10;

// An instruction at which the lanes of a wave meet.
struct Site {
  uint32_t rank;              // of lanes that have parted, those at the lowest rank run first
  uint32_t is_syncthreads;    // a bare s_barrier may pair with any other, but __syncthreads may not
  const char* what;           // the builtin's name
  const char* where;          // source lines, innermost first
};

struct Kernel {
  const char* symbol;
  void (*run)(void** arguments);
  uint64_t most_threads, static_lds_bytes;
};

enum class Space : uint64_t { kGlobal, kStaticLds, kDynamicLds };

struct Variable {
  const char* name;
  char* start;
  uint64_t bytes;
  Space space;
};

// Each list ends with a null name.
struct Module {
  const Kernel* kernels;
  const Variable* variables;
};

enum class Access : uint32_t { kRead, kWrite, kAtomicRead, kAtomicWrite, kAtomicUpdate };

// One lane's call of a builtin. Values travel as bytes, so one definition serves every overload.
struct Call {
  const Site* site;
  uint64_t value_bytes;  // of the result, or of the first argument if there is none
  char result[64];
  char arguments[][64];

  template <typename T = uint32_t>
  T get(int index) const {
    T value;
    std::memcpy(&value, arguments[index], sizeof value);
    return value;
  }

  template <typename T>
  void give(const T& value) {
    std::memcpy(result, &value, sizeof value);
  }
};

}  // namespace gfx950
