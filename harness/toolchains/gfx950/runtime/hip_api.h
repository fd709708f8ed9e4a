// The HIP runtime, as far as the stand-in header declares it. Every call finishes before it returns.
#pragma once
#include <cstdlib>
#include <stdexcept>

#include "scheduler.h"

namespace gfx950 {

inline std::map<const void*, const Kernel*> kernels_by_handle;
inline hipError_t last_error;
inline int (*run_equivalent)(const char* name, const char* arguments, size_t bytes, unsigned x, unsigned y, unsigned z);
inline struct {
  dim3 grid, block;
  size_t lds_bytes;
} pushed;

inline hipError_t remembered(hipError_t error) { return error ? last_error = error : error; }
inline hipError_t outcome() {
  return remembered(trouble == Trouble::kNone || trouble == Trouble::kStopped ? hipSuccess : hipErrorLaunchFailure);
}

inline bool is_on_device(const void* pointer, size_t bytes, const char* verb) {
  const char* address = static_cast<const char*>(pointer);
  if (!bytes || memory.find(address, bytes)) return true;
  report(Trouble::kFault, memory.describe_stray(verb, address, bytes));
  return false;
}

// Where clang would put the device's machine code, module.py puts a Module.
struct FatBinary {
  uint32_t magic, version;
  const Module* module;
};

extern "C" {

const Module* __hipRegisterFatBinary(const FatBinary* binary) {
  for (const Variable* one = binary->module->variables; one->name; one++)
    memory.add({one->name, one->start, one->bytes, one->space});
  return binary->module;
}
void __hipUnregisterFatBinary(const Module*) {}
void __hipRegisterVar() {}

void __hipRegisterFunction(const Module* module, const void* handle, const char* symbol) {
  for (const Kernel* kernel = module->kernels; kernel->symbol; kernel++)
    if (!std::strcmp(kernel->symbol, symbol)) kernels_by_handle[handle] = kernel;
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds_bytes, hipStream_t) {
  pushed = {grid, block, lds_bytes};
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* lds_bytes, hipStream_t* queue) {
  *grid = pushed.grid, *block = pushed.block, *lds_bytes = pushed.lds_bytes, *queue = nullptr;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t lds_bytes,
                           hipStream_t) {
  const auto found = kernels_by_handle.find(handle);
  if (found == kernels_by_handle.end()) return remembered(hipErrorInvalidValue);
  if (!(grid.x && grid.y && grid.z && block.x && block.y && block.z))
    return remembered(hipErrorInvalidConfiguration);
  run_grid(*found->second, grid, block, arguments, lds_bytes);
  return outcome();
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }
hipError_t hipDeviceSynchronize() { return outcome(); }
hipError_t hipStreamSynchronize(hipStream_t) { return outcome(); }
hipError_t hipFuncSetAttribute(const void*, hipFuncAttribute, int) { return hipSuccess; }

const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipSuccess: return "no error";
    case hipErrorInvalidValue: return "invalid argument";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidConfiguration: return "invalid configuration argument";
    case hipErrorLaunchFailure: return "unspecified launch failure";
    case hipErrorNotSupported: return "operation not supported";
  }
  return "unknown error";
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  if (posix_memalign(pointer, 256, bytes + 256)) return remembered(hipErrorOutOfMemory);
  std::memset(*pointer, 0xFF, bytes);  // NaN in every format, so that reading it too early shows
  memory.add({"a block from hipMalloc", static_cast<char*>(*pointer), bytes});
  return hipSuccess;
}

hipError_t hipFree(void* pointer) {
  memory.remove(static_cast<char*>(pointer));
  std::free(pointer);
  return hipSuccess;
}

hipError_t hipMemset(void* to, int value, size_t bytes) {
  if (is_on_device(to, bytes, "hipMemset")) std::memset(to, value, bytes);
  return outcome();
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
  const bool within = kind == hipMemcpyDeviceToDevice;
  if ((!(within || kind == hipMemcpyHostToDevice) || is_on_device(to, bytes, "hipMemcpy")) &&
      (!(within || kind == hipMemcpyDeviceToHost) || is_on_device(from, bytes, "hipMemcpy")))
    std::memmove(to, from, bytes);
  return outcome();
}

hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t) { return hipMemset(to, value, bytes); }
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t) {
  return hipMemcpy(to, from, bytes, kind);
}

// Machine code cannot run here. A function's handle is its name, by which Python may know an equivalent.
hipError_t hipModuleLoad(const void** module, const char*) { return *module = &pushed, hipSuccess; }
hipError_t hipModuleLoadData(const void** module, const void*) { return *module = &pushed, hipSuccess; }
hipError_t hipModuleUnload(const void*) { return hipSuccess; }
hipError_t hipModuleGetFunction(const char** function, const void*, const char* name) {
  return *function = strdup(name), hipSuccess;
}

// `extra` is {1, the packed arguments, 2, the address of their size, 3}.
hipError_t hipModuleLaunchKernel(const char* name, unsigned x, unsigned y, unsigned z, unsigned, unsigned, unsigned,
                                 unsigned, hipStream_t, void**, const char** extra) {
  if (!name) return remembered(hipErrorInvalidValue);
  const bool is_packed = extra && extra[0] == reinterpret_cast<char*>(1) && extra[2] == reinterpret_cast<char*>(2);
  if (trouble == Trouble::kNone &&
      !(is_packed && run_equivalent(name, extra[1], *reinterpret_cast<const size_t*>(extra[3]), x, y, z)))
    report(Trouble::kNotEmulated, format("the machine code of %s", name));
  return outcome();
}

// See include/hip/stand_in/unemulated.h and include/hip/hiprtc.h. A caller that ignores errors would go on
// to use what these never made, so they throw.
#define NOT_EMULATED(name) \
  void name() { report(Trouble::kNotEmulated, #name), throw std::runtime_error(#name " is not emulated"); }
NOT_EMULATED(hipEventCreate)
NOT_EMULATED(hipEventDestroy)
NOT_EMULATED(hipEventRecord)
NOT_EMULATED(hipEventSynchronize)
NOT_EMULATED(hipEventElapsedTime)
NOT_EMULATED(hiprtcCreateProgram)
NOT_EMULATED(hiprtcCompileProgram)
NOT_EMULATED(hiprtcDestroyProgram)
NOT_EMULATED(hiprtcGetCodeSize)
NOT_EMULATED(hiprtcGetCode)
NOT_EMULATED(hiprtcGetProgramLogSize)
NOT_EMULATED(hiprtcGetProgramLog)
NOT_EMULATED(hiprtcGetErrorString)

}  // extern "C"
}  // namespace gfx950
