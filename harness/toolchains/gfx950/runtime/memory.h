// Checks every access that is not to the lane's own stack: its bounds, and in LDS its history too.
#pragma once
#include <map>
#include <vector>

#include "wave.h"

namespace gfx950 {

// An epoch is the time between two barriers. The count never restarts, so no history needs clearing.
inline uint64_t epoch, workgroup_first_epoch;
// Waves may order themselves through atomics or volatile flags, which the race check cannot follow.
inline uint64_t epoch_of_handshake;

struct Touch {
  static constexpr int kSeveralWaves = -1;
  uint64_t epoch : 56;
  int64_t wave : 8;
  const Site* site;

  bool races_with(int other_wave) const {
    return epoch == gfx950::epoch && wave != other_wave && epoch != epoch_of_handshake;
  }
};

struct ByteHistory {
  Touch write, read;
};

struct Region {
  std::string name;
  const char* start;
  uint64_t bytes;
  Space space = Space::kGlobal;
  std::vector<ByteHistory> history;  // LDS only

  bool holds(const char* address, uint64_t count) const {
    const uint64_t offset = address - start;
    return offset <= bytes && count <= bytes - offset;
  }
};

class Memory {
 public:
  void add(Region region) {
    const char* start = region.start;
    if (region.space != Space::kGlobal) region.history.resize(region.bytes);
    regions_[start] = std::move(region);
  }

  void remove(const char* start) { regions_.erase(start), recent_ = nullptr; }

  void set_dynamic_lds(uint64_t bytes) {
    for (auto& [start, region] : regions_)
      if (region.space == Space::kDynamicLds) region.bytes = bytes;
  }

  Region* find(const char* address, uint64_t bytes) {
    if (recent_ && recent_->holds(address, bytes)) return recent_;
    const auto after = regions_.upper_bound(address);
    if (after == regions_.begin() || !std::prev(after)->second.holds(address, bytes)) return nullptr;
    return recent_ = &std::prev(after)->second;
  }

  std::string describe_stray(const char* verb, const char* address, uint64_t bytes) const {
    const Region* nearest = nullptr;
    int64_t least = 64 << 20;  // any further, and naming a region would mislead
    for (const auto& [start, region] : regions_) {
      // Overruns are far more common than underruns, so the region below is favoured.
      const int64_t gap = address < start ? (start - address) * 16 : address - (start + region.bytes);
      if (gap < least) least = gap, nearest = &region;
    }
    if (!nearest) return format("out-of-bounds %s of %lu bytes at %p, far from any tensor", verb, bytes, address);
    return format("out-of-bounds %s %s of %lu bytes at offset %ld of %s, which has %lu bytes",
                  nearest->space == Space::kGlobal ? "global" : "LDS", verb, bytes, address - nearest->start,
                  nearest->name.c_str(), nearest->bytes);
  }

 private:
  std::map<const char*, Region> regions_;
  Region* recent_ = nullptr;  // lanes take turns at one instruction, so this nearly always hits
};

inline Memory memory;

inline bool reads(Access access) { return access != Access::kWrite && access != Access::kAtomicWrite; }
inline bool writes(Access access) { return access != Access::kRead && access != Access::kAtomicRead; }
inline bool is_atomic(Access access) { return access >= Access::kAtomicRead; }

__attribute__((cold)) inline void report_race(const Region& region, uint64_t offset, const char* verb,
                                              const Site* site, const char* other_verb, const Touch& other) {
  fault(format("missing barrier: an LDS %s at offset %lu of %s races with another wave's %s", verb, offset,
               region.name.c_str(), other_verb),
        site, format("\nThe other wave's %s:\n%s", other_verb, other.site->where));
}

// Two writes are not a race here, since waves often store the same value. If not, the order shows it.
inline void check_lds(Region& region, uint64_t first, uint64_t bytes, Access access, const Site* site) {
  const int wave = now.wave->index;
  const Touch touch{epoch, wave, site};
  if (is_atomic(access)) epoch_of_handshake = epoch;
  for (uint64_t offset = first; offset < first + bytes; offset++) {
    auto& [write, read] = region.history[offset];
    if (reads(access)) {
      if (write.epoch < workgroup_first_epoch)
        fault(format("read of unwritten LDS at offset %lu of %s (a missing write, or a missing barrier)", offset,
                     region.name.c_str()),
              site);
      if (write.races_with(wave)) report_race(region, offset, "read", site, "write", write);
      if (read.races_with(wave)) read.wave = Touch::kSeveralWaves;
      else read = touch;
    }
    if (writes(access)) {
      if (read.races_with(wave)) report_race(region, offset, "write", site, "read", read);
      write = touch;
    }
  }
}

// Workgroups run one after another, so one that spins on a later one would spin for ever.
inline void watch_for_spinning(const char* address, const Site* site) {
  constexpr uint64_t kMostPolls = 1 << 20;
  Wave& wave = *now.wave;
  if (lane_index() != wave.first_active()) return;
  wave.polls = address == wave.polled ? wave.polls + 1 : 0;
  wave.polled = address;
  if (wave.polls > kMostPolls) cannot_emulate("a workgroup that waits for another", site);
}

inline void check_access(const char* address, uint64_t bytes, Access access, const Site* site) {
  now.lane->last_access = site->rank;
  if (!bytes) return;
  Region* region = memory.find(address, bytes);
  if (!region) return fault(memory.describe_stray(writes(access) ? "write" : "read", address, bytes), site);
  if (region->space != Space::kGlobal) check_lds(*region, address - region->start, bytes, access, site);
  if (is_atomic(access) && reads(access)) watch_for_spinning(address, site);
}

}  // namespace gfx950
