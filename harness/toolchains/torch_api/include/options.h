// Element types, devices, sizes, and the options that a new tensor is made with.
#pragma once
#include "narrow_floats.h"
#include "python.h"

namespace stand_in::api {

struct Float8_e5m2 { uint8_t x; };
struct Float8_e4m3fn { uint8_t x; };
struct Float8_e5m2fnuz { uint8_t x; };
struct Float8_e4m3fnuz { uint8_t x; };
struct Float8_e8m0fnu { uint8_t x; };
struct Float4_e2m1fn_x2 { uint8_t val_; };

// The C++ type, the enumerator with torch's number for it, and the name in Python.
#define STAND_IN_TYPES(X)                                                                                    \
  X(uint8_t, Byte, 0, uint8) X(int8_t, Char, 1, int8) X(int16_t, Short, 2, int16) X(int, Int, 3, int32)      \
  X(int64_t, Long, 4, int64) X(Half, Half, 5, float16) X(float, Float, 6, float32)                           \
  X(double, Double, 7, float64) X(bool, Bool, 11, bool) X(BFloat16, BFloat16, 15, bfloat16)                  \
  X(Float8_e5m2, Float8_e5m2, 23, float8_e5m2) X(Float8_e4m3fn, Float8_e4m3fn, 24, float8_e4m3fn)            \
  X(Float8_e5m2fnuz, Float8_e5m2fnuz, 25, float8_e5m2fnuz)                                                   \
  X(Float8_e4m3fnuz, Float8_e4m3fnuz, 26, float8_e4m3fnuz) X(uint16_t, UInt16, 27, uint16)                   \
  X(uint32_t, UInt32, 28, uint32) X(uint64_t, UInt64, 29, uint64)                                            \
  X(Float8_e8m0fnu, Float8_e8m0fnu, 44, float8_e8m0fnu) X(Float4_e2m1fn_x2, Float4_e2m1fn_x2, 45, float4_e2m1fn_x2)

#define STAND_IN_ENUMERATOR(T, name, number, python) name = number,
enum class ScalarType : int8_t { STAND_IN_TYPES(STAND_IN_ENUMERATOR) };
using Dtype = ScalarType;

template <typename T>
struct CppTypeToScalarType;
#define STAND_IN_CONSTANT(T, name, number, python) \
  constexpr ScalarType k##name = ScalarType::name; \
  template <>                                      \
  struct CppTypeToScalarType<T> : std::integral_constant<ScalarType, k##name> {};
STAND_IN_TYPES(STAND_IN_CONSTANT)

struct TypeName {
  ScalarType type;
  const char* python;
};
#define STAND_IN_NAME(T, name, number, python) {k##name, #python},
constexpr TypeName kTypeNames[] = {STAND_IN_TYPES(STAND_IN_NAME)};

enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
using DeviceIndex = int8_t;

class Device {
 public:
  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  Device(const std::string& name);
  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_cpu() const { return type_ == kCPU; }
  bool operator==(const Device& other) const { return type_ == other.type_ && index_ == other.index_; }
  bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

// Torch's only points at its items. This holds them, since Python's are not in one piece of memory.
template <typename T>
struct ArrayRef : std::vector<T> {
  using std::vector<T>::vector;
  ArrayRef(std::vector<T> items) : std::vector<T>(std::move(items)) {}
  ArrayRef(const T& only) : std::vector<T>(1, only) {}
  std::vector<T> vec() const { return *this; }
  bool equals(const ArrayRef& other) const { return *this == other; }
};
using IntArrayRef = ArrayRef<int64_t>;

struct TensorOptions {
  std::optional<ScalarType> given_dtype;
  std::optional<Device> given_device;

  TensorOptions() {}
  TensorOptions(ScalarType type) : given_dtype(type) {}
  TensorOptions(Device device) : given_device(device) {}
  TensorOptions(DeviceType type) : given_device(type) {}
  TensorOptions dtype(ScalarType type) const { return {type, given_device}; }
  TensorOptions device(Device device) const { return {given_dtype, device}; }
  TensorOptions device(DeviceType type, DeviceIndex index) const { return device({type, index}); }
  TensorOptions requires_grad(bool) const { return *this; }  // no kernel is differentiated

 private:
  TensorOptions(std::optional<ScalarType> type, std::optional<Device> device)
      : given_dtype(type), given_device(device) {}
};

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions device(Device device) { return device; }

}  // namespace stand_in::api

namespace stand_in {

template <>
struct Convert<api::ScalarType> {
  static constexpr const char* schema = "ScalarType";
  static api::ScalarType from(const Object& object) {
    const std::string name = call("name_of_dtype", {object}).as<std::string>();
    for (const api::TypeName& one : api::kTypeNames)
      if (name == one.python) return one.type;
    return api::ScalarType(-1);
  }
  static Object to(api::ScalarType type) {
    for (const api::TypeName& one : api::kTypeNames)
      if (type == one.type) return call("dtype_named", {one.python});
    return {};
  }
};

template <>
struct Convert<api::Device> {
  static api::Device from(const Object& object) {
    const bool is_cuda = object.attribute("type").as<std::string>() == "cuda";
    return {is_cuda ? api::kCUDA : api::kCPU, object.attribute("index").as<std::optional<int8_t>>().value_or(-1)};
  }
  static Object to(api::Device device) {
    return call("device_named", {device.is_cuda() ? "cuda" : "cpu", int(device.index())});
  }
};

inline api::Device::Device(const std::string& name) : Device(call("device_named", {name, -1}).as<Device>()) {}

template <typename T>
struct Convert<api::ArrayRef<T>> : Convert<std::vector<T>> {};

}  // namespace stand_in
