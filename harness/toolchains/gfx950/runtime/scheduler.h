// Runs a grid: one workgroup at a time, and within it one wave at a time, in the order that Python chose.
#pragma once
#include <ctime>
#include <numeric>
#include <random>
#include <utility>

#include "memory.h"

namespace gfx950 {

// 0 is first to last, and 1 is last to first. Any other seeds a shuffle, and interleaves the waves too.
inline uint32_t schedule;
inline std::minstd_rand dice;
// Both are of one call from Python.
inline std::clock_t ticks_left;
inline bool has_launched;

inline std::vector<uint64_t> turn_order(uint64_t count) {
  std::vector<uint64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (schedule == 1) std::reverse(order.begin(), order.end());
  if (schedule > 1) std::shuffle(order.begin(), order.end(), dice);
  return order;
}

// Even a long turn ends, so that a wave which spins on a flag lets the one that sets it run.
inline int steps_in_turn() { return schedule > 1 ? 1 + dice() % 32 : 1 << 14; }

inline void arrive_at_barrier(Wave& wave) {
  wave.barrier = wave.lanes[wave.first_active()].site;
  if (wave.active != wave.live)
    fault(format("divergent barrier: only %d of %d running lanes reach it", __builtin_popcountll(wave.active),
                 __builtin_popcountll(wave.live)),
          wave.barrier);
}

// The card does not wait for a wave that has ended, so returning early is fine. Going round is not.
inline void check_barrier(Wave& wave, const Site* barrier) {
  now.wave = &wave;
  if (!barrier->is_syncthreads) return;
  if (wave.barrier && wave.barrier != barrier)
    fault("divergent barrier: waves wait at different barriers", wave.barrier,
          format("\nAnother wave waits:\n%s", barrier->where));
  if (!wave.barrier && std::any_of(wave.lanes, wave.lanes + kWaveSize,
                                   [&](const Lane& lane) { return lane.last_access > barrier->rank; }))
    fault("divergent barrier: other waves wait at it, but it was skipped", barrier);
}

inline void run_workgroup(int threads) {
  static Wave waves[kMostThreads / kWaveSize];
  const int count = (threads + kWaveSize - 1) / kWaveSize;
  const auto can_run = [](const Wave& wave) { return wave.live && !wave.barrier && trouble == Trouble::kNone; };
  for (int index = 0; index < count; index++) start_wave(waves[index], index, threads);
  workgroup_first_epoch = ++epoch;
  while (true) {
    while (std::any_of(waves, waves + count, can_run))
      for (uint64_t index : turn_order(count))
        for (int steps = steps_in_turn(); steps && can_run(waves[index]); steps--) step(waves[index]);
    const Wave* waiting = std::find_if(waves, waves + count, [](const Wave& wave) { return wave.barrier; });
    if (waiting == waves + count) return;
    for (int index = 0; index < count; index++) check_barrier(waves[index], waiting->barrier);
    epoch++;
    for (int index = 0; index < count && trouble == Trouble::kNone; index++) {
      for (Lane& lane : waves[index].lanes) lane.last_access = 0;
      if (std::exchange(waves[index].barrier, nullptr)) resume_active_lanes(waves[index]);
    }
    if (trouble != Trouble::kNone) return;
  }
}

// What the card's driver leaves for a kernel to read its launch from.
inline struct {
  struct {
    dim3 workgroups;
    uint16_t workgroup_size[3], unused[119];
  } hidden_arguments;
  struct {
    uint16_t header[2], workgroup_size[4];
    dim3 threads;
  } dispatch_packet;
} launch_records;

inline void run_grid(const Kernel& kernel, dim3 grid, dim3 block, void** arguments, uint64_t dynamic_lds_bytes) {
  const uint64_t threads = uint64_t(block.x) * block.y * block.z, lds = kernel.static_lds_bytes + dynamic_lds_bytes;
  if (threads > kernel.most_threads)
    return report(Trouble::kFault, format("%s was launched with %lu threads in a workgroup, but allows %lu",
                                          kernel.symbol, threads, kernel.most_threads));
  if (lds > kLdsBytes)
    return report(Trouble::kFault, format("%s was launched with %lu bytes of LDS, but the card has %lu",
                                          kernel.symbol, lds, kLdsBytes));
  now = {.kernel = &kernel, .arguments = arguments, .grid = grid, .block = block};
  const uint16_t x = block.x, y = block.y, z = block.z;
  launch_records = {{grid, {x, y, z}}, {{}, {x, y, z}, {grid.x * x, grid.y * y, grid.z * z}}};
  memory.set_dynamic_lds(dynamic_lds_bytes);
  has_launched = true;
  const std::clock_t deadline = std::clock() + ticks_left;
  for (uint64_t index : turn_order(uint64_t(grid.x) * grid.y * grid.z)) {
    if (trouble != Trouble::kNone) return;
    if ((ticks_left = deadline - std::clock()) < 0)
      return report(Trouble::kNotEmulated, format("%s, which takes too long on the CPU", kernel.symbol));
    now.workgroup = dim3(index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y);
    run_workgroup(threads);
  }
}

}  // namespace gfx950
