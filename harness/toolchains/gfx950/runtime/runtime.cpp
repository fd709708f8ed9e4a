// The emulator's library: the entry points for translated kernels, and for emulator.py.
#include "hip_api.h"
#include "instructions.h"
#include "matrix.h"
#include "printing.h"

using namespace gfx950;

extern "C" {

void gfx950_access(const char* address, uint64_t bytes, Access access, const Site* site) {
  if (is_on_stack(now.lane->thread, address)) return;
  meet(site);
  check_access(address, bytes, access, site);
}

void gfx950_meet(const Site* site) { meet(site); }

void gfx950_refuse(const Site* site) { cannot_emulate(site->what, site); }
void gfx950_trap(const Site* site) { fault(site->what, site); }

// A tensor that `from_blob` laid over known memory is not added, or its end would take that memory along.
bool gfx950_add_tensor(const char* name, const char* start, uint64_t bytes) {
  return !memory.find(start, std::max<uint64_t>(bytes, 1)) && (memory.add({name, start, bytes}), true);
}
void gfx950_remove_tensor(const char* start) { memory.remove(start); }

int gfx950_holds(const char* start, uint64_t bytes) { return memory.find(start, bytes) != nullptr; }

void gfx950_begin(uint32_t new_schedule, uint32_t seconds, decltype(run_equivalent) equivalent) {
  run_equivalent = equivalent;
  memory.add({"the launch's hidden arguments", reinterpret_cast<char*>(&launch_records), sizeof launch_records});
  dice.seed(schedule = new_schedule);
  ticks_left = seconds * CLOCKS_PER_SEC, printed.clear(), has_launched = false;
  trouble = Trouble::kNone, last_error = hipSuccess;
}

void gfx950_stop() { report(Trouble::kStopped, ""); }
int gfx950_has_launched() { return has_launched; }
const char* gfx950_printed() { return printed.c_str(); }
Trouble gfx950_trouble() { return trouble; }
const char* gfx950_trouble_text() { return trouble_text.c_str(); }

}  // extern "C"
