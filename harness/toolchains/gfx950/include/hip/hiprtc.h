// The run-time compiler. A source that calls it compiles, and stops the emulator once it does so.
#pragma once
#include "hip_runtime.h"

enum hiprtcResult { HIPRTC_SUCCESS = 0, HIPRTC_ERROR_COMPILATION = 6 };
typedef struct _hiprtcProgram* hiprtcProgram;

extern "C" {
hiprtcResult hiprtcCreateProgram(hiprtcProgram*, const char* source, const char* name, int header_count,
                                 const char* const* headers, const char* const* header_names);
hiprtcResult hiprtcCompileProgram(hiprtcProgram, int option_count, const char* const* options);
hiprtcResult hiprtcDestroyProgram(hiprtcProgram*);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetCode(hiprtcProgram, char*);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram, char*);
const char* hiprtcGetErrorString(hiprtcResult);
}
