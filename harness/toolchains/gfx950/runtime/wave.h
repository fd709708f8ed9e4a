// A wave in lockstep. Every lane stops at each access to shared memory and each wave-wide operation, and the
// lanes that are furthest behind go on together. So lanes part at a branch and meet after it, as on the card.
#pragma once
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "../include/hip/stand_in/host.h"
#include "fiber.h"

namespace gfx950 {

using LaneMask = uint64_t;
struct Wave;
using WaveOperation = void (*)(Wave&);

struct Lane {
  Fiber fiber;
  const Site* site;         // where it waits
  WaveOperation operation;  // what the wave does there, if anything
  Call* call;
  uint32_t last_access;     // the rank of the latest, since the last barrier
  int thread;
};

struct Wave {
  Lane lanes[kWaveSize];
  LaneMask live, active;
  const Site* barrier;  // where it waits for the other waves
  int index;
  const char* polled;   // the address that it keeps reading, and how often it has
  uint64_t polls;

  bool is_active(int lane) const { return active >> lane & 1; }
  Call& call(int lane) { return *lanes[lane].call; }
  int first_active() const { return __builtin_ctzll(active); }
};

#define FOR_EACH_LANE(lane, mask) \
  for (LaneMask rest = (mask), lane; rest && (lane = __builtin_ctzll(rest), true); rest &= rest - 1)

// The first thing that went wrong. No kernel runs until Python has taken it.
enum class Trouble { kNone, kFault, kNotEmulated, kStopped };
inline Trouble trouble;
inline std::string trouble_text;

inline struct {
  const Kernel* kernel;
  void** arguments;
  dim3 grid, block, workgroup;
  Wave* wave;
  Lane* lane;        // null while the scheduler runs
  LaneMask waiting;  // active lanes that have yet to take this step
  Fiber scheduler;
} now;

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
  char text[4096];
  va_list values;
  va_start(values, pattern);
  vsnprintf(text, sizeof text, pattern, values);
  va_end(values);
  return text;
}

// Within a lane this does not return: the launch is abandoned.
inline void report(Trouble kind, const std::string& text) {
  if (trouble == Trouble::kNone) trouble = kind, trouble_text = text;
  if (Lane* lane = now.lane) now.lane = nullptr, switch_fiber(&lane->fiber, now.scheduler);
}

inline void fault(const std::string& what, const Site* site, const std::string& more = "") {
  const std::string who = now.lane ? format("thread %d (wave %d)", now.lane->thread, now.wave->index)
                                   : format("wave %d", now.wave->index);
  const dim3 at = now.workgroup;
  report(Trouble::kFault, format("%s, in %s of workgroup (%u, %u, %u)\n%s%s", what.c_str(), who.c_str(), at.x,
                                 at.y, at.z, site->where, more.c_str()));
}

inline void cannot_emulate(const char* what, const Site* site) {
  report(Trouble::kNotEmulated, format("%s\n%s", what, site->where));
}

// Lanes hand over to each other directly, which halves the switches.
inline void run_next_lane(Fiber* from) {
  now.lane = now.waiting ? &now.wave->lanes[__builtin_ctzll(now.waiting)] : nullptr;
  now.waiting &= now.waiting - 1;
  switch_fiber(from, now.lane ? now.lane->fiber : now.scheduler);
}

inline int lane_index() { return now.lane->thread % kWaveSize; }

// Returns once the lanes that are on their way here have arrived, and `operation` has run for them all.
inline void meet(const Site* site, WaveOperation operation = nullptr, Call* call = nullptr) {
  Lane& lane = *now.lane;
  lane.site = site, lane.operation = operation, lane.call = call;
  run_next_lane(&lane.fiber);
}

inline void run_lane() {
  now.kernel->run(now.arguments);
  now.wave->live &= ~(LaneMask(1) << lane_index());
  run_next_lane(&now.lane->fiber);
}

inline void start_wave(Wave& wave, int index, int threads) {
  static constexpr Site kEntry{};
  const int count = std::min(threads - index * kWaveSize, kWaveSize);
  wave = {.live = ~LaneMask(0) >> (kWaveSize - count), .index = index};
  for (int lane = 0, thread = index * kWaveSize; lane < count; lane++, thread++)
    wave.lanes[lane] = {.fiber = new_fiber(thread, run_lane), .site = &kEntry, .thread = thread};
}

inline void resume_active_lanes(Wave& wave) {
  now.wave = &wave, now.waiting = wave.active;
  run_next_lane(&now.scheduler);
}

// Takes the hindmost lanes through one site, and on to their next.
inline void step(Wave& wave) {
  uint32_t lowest = ~0u;
  FOR_EACH_LANE(lane, wave.live) {
    const uint32_t rank = wave.lanes[lane].site->rank;
    if (rank < lowest) lowest = rank, wave.active = 0;
    if (rank == lowest) wave.active |= LaneMask(1) << lane;
  }
  now.wave = &wave;
  if (WaveOperation operation = wave.lanes[wave.first_active()].operation) operation(wave);
  if (!wave.barrier && trouble == Trouble::kNone) resume_active_lanes(wave);
}

}  // namespace gfx950
