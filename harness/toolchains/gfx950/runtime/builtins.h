// The builtins for coordinates, ordering, exchanges between lanes, bit fields and buffers.
//
// BUILTIN(a_b) defines the intrinsic llvm.amdgcn.a.b for one lane, and WAVE_BUILTIN for all active lanes at
// once. instrument.py reads the names from this text, and reports any other intrinsic as not emulated.
#pragma once
#include <cmath>

#include "scheduler.h"

#define BUILTIN(name) extern "C" void gfx950_builtin_##name([[maybe_unused]] Call& call)
#define WAVE_BUILTIN(name)                           \
  static void name##_of_wave(Wave&);                 \
  BUILTIN(name) { meet(call.site, name##_of_wave, &call); } \
  static void name##_of_wave(Wave& wave)

namespace gfx950 {

BUILTIN(workitem_id_x) { call.give(now.lane->thread % now.block.x); }
BUILTIN(workitem_id_y) { call.give(now.lane->thread / now.block.x % now.block.y); }
BUILTIN(workitem_id_z) { call.give(now.lane->thread / now.block.x / now.block.y); }
BUILTIN(workgroup_id_x) { call.give(now.workgroup.x); }
BUILTIN(workgroup_id_y) { call.give(now.workgroup.y); }
BUILTIN(workgroup_id_z) { call.give(now.workgroup.z); }
BUILTIN(implicitarg_ptr) { call.give(&launch_records.hidden_arguments); }
BUILTIN(dispatch_ptr) { call.give(&launch_records.dispatch_packet); }
BUILTIN(wavefrontsize) { call.give(kWaveSize); }

inline LaneMask lanes_below() { return (LaneMask(1) << lane_index()) - 1; }
BUILTIN(mbcnt_lo) { call.give(__builtin_popcount(call.get(0) & lanes_below()) + call.get(1)); }
BUILTIN(mbcnt_hi) { call.give(__builtin_popcount(call.get(0) & lanes_below() >> 32) + call.get(1)); }

BUILTIN(s_barrier) { meet(call.site, arrive_at_barrier); }
// These steer timing, and here every instruction is complete before the next begins.
BUILTIN(wave_barrier) {}
BUILTIN(sched_barrier) {}
BUILTIN(sched_group_barrier) {}
BUILTIN(iglp_opt) {}
BUILTIN(s_waitcnt) {}
BUILTIN(s_setprio) {}
BUILTIN(s_sleep) {}
BUILTIN(s_nop) {}

// A lane that is switched off offers zero.
inline void take_from_lane(Wave& wave, int lane, int source, int argument) {
  Call& call = wave.call(lane);
  if (wave.is_active(source)) std::memcpy(call.result, wave.call(source).arguments[argument], call.value_bytes);
  else std::memset(call.result, 0, call.value_bytes);
}

inline int within_quad(int lane, uint32_t choices) { return (lane & ~3) | (choices >> 2 * (lane & 3) & 3); }

WAVE_BUILTIN(readfirstlane) {
  FOR_EACH_LANE(lane, wave.active) take_from_lane(wave, lane, wave.first_active(), 0);
}

WAVE_BUILTIN(readlane) {
  const Call& first = wave.call(wave.first_active());
  const int source = first.get(1) % kWaveSize;
  if (!wave.is_active(source)) return cannot_emulate("readlane of a lane that is switched off", first.site);
  FOR_EACH_LANE(lane, wave.active) take_from_lane(wave, lane, source, 0);
}

WAVE_BUILTIN(ds_bpermute) {
  FOR_EACH_LANE(lane, wave.active) take_from_lane(wave, lane, wave.call(lane).get(0) / 4 % kWaveSize, 1);
}

WAVE_BUILTIN(ds_permute) {
  uint32_t received[kWaveSize] = {};
  FOR_EACH_LANE(lane, wave.active) received[wave.call(lane).get(0) / 4 % kWaveSize] = wave.call(lane).get(1);
  FOR_EACH_LANE(lane, wave.active) wave.call(lane).give(received[lane]);
}

WAVE_BUILTIN(ds_swizzle) {
  const Call& first = wave.call(wave.first_active());
  const uint32_t pattern = first.get(1), keep = pattern & 31, set = pattern >> 5 & 31, flip = pattern >> 10 & 31;
  if (pattern >= 0xC000) return cannot_emulate("ds_swizzle's rotating and FFT modes", first.site);
  FOR_EACH_LANE(lane, wave.active) {
    const int source = pattern & 0x8000 ? within_quad(lane, pattern) : (lane & 32) | (((lane & keep) | set) ^ flip);
    take_from_lane(wave, lane, source, 0);
  }
}

// The lane that a DPP control reads, of those that stay within a row of 16; or -1 if it falls off the row.
inline int dpp_source(int lane, int control) {
  const int row = lane & ~15, place = lane & 15, distance = control & 15;
  switch (control >> 4) {
    case 0x10: return place + distance < 16 ? lane + distance : -1;  // row_shl
    case 0x11: return place >= distance ? lane - distance : -1;      // row_shr
    case 0x12: return row | ((place - distance) & 15);               // row_ror
    case 0x14: return lane ^ (distance ? 7 : 15);                    // row_half_mirror, row_mirror
    default: return within_quad(lane, control);
  }
}

// (old, value, control, mask of rows, mask of banks, whether a missing source reads as zero)
WAVE_BUILTIN(update_dpp) {
  const Call& first = wave.call(wave.first_active());
  const uint32_t control = first.get(2), rows = first.get(3), banks = first.get(4);
  if (control >= 0x130 && control != 0x140 && control != 0x141)
    return cannot_emulate("a DPP control that broadcasts or crosses rows", first.site);
  FOR_EACH_LANE(lane, wave.active) {
    Call& call = wave.call(lane);
    const int source = dpp_source(lane, control);
    const bool is_written = (rows >> lane / 16 & 1) && (banks >> lane / 4 % 4 & 1);
    if (is_written && source >= 0 && wave.is_active(source)) take_from_lane(wave, lane, source, 1);
    else call.give(is_written && call.get<uint8_t>(5) & 1 ? uint64_t(0) : call.get<uint64_t>(0));
  }
}

WAVE_BUILTIN(ballot) {
  LaneMask votes = 0;
  FOR_EACH_LANE(lane, wave.active) votes |= LaneMask(wave.call(lane).get<uint8_t>(0) & 1) << lane;
  FOR_EACH_LANE(lane, wave.active) wave.call(lane).give(votes);
}

BUILTIN(perm) {
  const uint64_t bytes = uint64_t(call.get(0)) << 32 | call.get(1);
  for (int index = 0; index < 4; index++) {
    const uint32_t choice = call.get(2) >> 8 * index & 0xFF;
    if (choice < 8) call.result[index] = bytes >> 8 * choice;
    else if (choice < 12) call.result[index] = -(bytes >> (16 * (choice - 8) + 15) & 1);
    else call.result[index] = choice == 12 ? 0 : -1;
  }
}
BUILTIN(ubfe) { call.give(call.get(0) >> call.get(1) % 32 & ((1u << call.get(2) % 32) - 1)); }
BUILTIN(rcp) {
  if (call.value_bytes != sizeof(float)) return cannot_emulate(call.site->what, call.site);
  call.give(1 / call.get<float>(0));
}

struct BufferResource {
  uint64_t base : 48, stride : 16;
  uint32_t bytes, flags;
};

BUILTIN(make_buffer_rsrc) {
  call.give(BufferResource{call.get<uint64_t>(0), call.get<uint16_t>(1), call.get(2), call.get(3)});
}

// Each dword beyond the resource's size reads as zero and is not written. The scalar offset is left out of
// that test, as LLVM documents. What passes the test must still lie within a tensor.
inline void access_buffer(Call& call, BufferResource resource, uint32_t lane_offset, uint32_t scalar_offset,
                          char* value, Access access) {
  if (resource.stride) return cannot_emulate("a buffer resource with a stride", call.site);
  meet(call.site);
  const uint64_t piece = std::min<uint64_t>(call.value_bytes, 4);
  for (uint64_t done = 0; done < call.value_bytes; done += piece) {
    const uint64_t offset = lane_offset + done;
    if (offset >= resource.bytes) continue;
    char* address = reinterpret_cast<char*>(resource.base + offset + scalar_offset);
    check_access(address, piece, access, call.site);
    if (access == Access::kRead) std::memcpy(value + done, address, piece);
    else std::memcpy(address, value + done, piece);
  }
}

BUILTIN(raw_ptr_buffer_load) {
  std::memset(call.result, 0, sizeof call.result);
  access_buffer(call, call.get<BufferResource>(0), call.get(1), call.get(2), call.result, Access::kRead);
}
BUILTIN(raw_ptr_buffer_store) {
  access_buffer(call, call.get<BufferResource>(1), call.get(2), call.get(3), call.arguments[0], Access::kWrite);
}
BUILTIN(raw_buffer_load) { gfx950_builtin_raw_ptr_buffer_load(call); }
BUILTIN(raw_buffer_store) { gfx950_builtin_raw_ptr_buffer_store(call); }

// The card's LDS addresses have 32 bits. A kernel's variables lie near its code, which gives back the rest.
BUILTIN(lds_address) {
  const uint64_t near = reinterpret_cast<uint64_t>(now.kernel->run);
  call.give(near + int32_t(call.get(0) - uint32_t(near)));
}

// (source, address in LDS, bytes, ...). Each lane's bytes land after those of the lane before, from the
// address that the first lane gives. The instruction's offset moves both ends.
inline char* place_in_lds(Call& call, uint32_t offset) {
  if (call.get(2) < 4) cannot_emulate("a load into LDS of less than four bytes", call.site);
  const WaveOperation share_address = [](Wave& wave) {
    FOR_EACH_LANE(lane, wave.active) wave.call(lane).give(wave.call(wave.first_active()).get<char*>(1));
  };
  meet(call.site, share_address, &call);
  char* to;
  std::memcpy(&to, call.result, sizeof to);
  to += offset + lane_index() * (call.get(2) > 4 ? 16 : 4);
  check_access(to, call.get(2), Access::kWrite, call.site);
  return to;
}

BUILTIN(global_load_lds) {
  const char* from = call.get<char*>(0) + call.get<int32_t>(3);
  char* to = place_in_lds(call, call.get(3));
  check_access(from, call.get(2), Access::kRead, call.site);
  std::memcpy(to, from, call.get(2));
}
BUILTIN(load_to_lds) { gfx950_builtin_global_load_lds(call); }

// After the bytes come the lane's offset, the scalar offset and the instruction's.
BUILTIN(raw_ptr_buffer_load_lds) {
  char* to = place_in_lds(call, call.get(5));
  std::memset(to, 0, call.value_bytes = call.get(2));
  access_buffer(call, call.get<BufferResource>(0), call.get(3) + call.get(5), call.get(4), to, Access::kRead);
}
BUILTIN(raw_buffer_load_lds) { gfx950_builtin_raw_ptr_buffer_load_lds(call); }

}  // namespace gfx950
