// A tensor, as a reference to Python's, and the functions that make one.
//
// Each signature is one that torch has, with torch's meaning. Anything else must fail to compile, since
// that is what sends a build to the real headers.
#pragma once
#include "options.h"

namespace stand_in::api {

// A number of any type.
struct Scalar {
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T number) : value(number) {}
  Object value;
};

}  // namespace stand_in::api

// What `at` has and `c10` lacks.
namespace stand_in::aten {

using namespace api;

class Tensor {
 public:
  Tensor() = default;
  // Host code reads these in its loops, as they cost nothing in torch. So Python is asked only once.
  explicit Tensor(Object object) : object_(std::move(object)) {
    if (!defined()) return;
    data_ = reinterpret_cast<void*>(method("data_ptr").as<uint64_t>());
    type_ = attribute("dtype").as<ScalarType>();
    sizes_ = method("size").as<IntArrayRef>(), strides_ = method("stride").as<IntArrayRef>();
    numel_ = 1;
    for (int64_t size : sizes_) numel_ *= size;
  }
  Tensor(const Tensor&) = default;
  // In torch, assigning to a temporary such as `a[0]` copies the values.
  Tensor& operator=(const Tensor&) & = default;
  const Object& object() const { return object_; }

  bool defined() const { return !object_.is_none(); }
  int64_t dim() const { return sizes_.size(); }
  int64_t numel() const { return numel_; }
  int64_t size(int64_t dim) const { return sizes_[wrapped(dim)]; }
  int64_t stride(int64_t dim) const { return strides_[wrapped(dim)]; }
  const IntArrayRef& sizes() const { return kept(sizes_); }
  const IntArrayRef& strides() const { return kept(strides_); }
  int64_t storage_offset() const { return method("storage_offset").as<int64_t>(); }
  int64_t element_size() const { return method("element_size").as<int64_t>(); }
  size_t nbytes() const { return numel() * element_size(); }
  bool is_contiguous() const { return method("is_contiguous").as<bool>(); }
  ScalarType scalar_type() const { return type_; }
  ScalarType dtype() const { return scalar_type(); }
  Device device() const { return attribute("device").as<Device>(); }
  DeviceIndex get_device() const { return device().index(); }
  bool is_cuda() const { return attribute("is_cuda").as<bool>(); }
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()); }

  void* data_ptr() const { return data_; }
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <typename T>
  T* data_ptr() const {
    constexpr ScalarType wanted = CppTypeToScalarType<std::remove_const_t<T>>::value;
    if (type_ != wanted) call("refuse_dtype", {wanted, type_});
    return static_cast<T*>(data_ptr());
  }
  template <typename T>
  T* mutable_data_ptr() const { return data_ptr<T>(); }
  template <typename T>
  const T* const_data_ptr() const { return data_ptr<T>(); }
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  T item() const {
    const Object number = method("item");
    return method("is_floating_point").as<bool>() ? T(number.as<double>()) : T(number.as<int64_t>());
  }

  Tensor contiguous() const { return made("contiguous"); }
  Tensor clone() const { return made("clone"); }
  Tensor cpu() const { return made("cpu"); }
  Tensor cuda() const { return made("cuda"); }
  Tensor to(TensorOptions to) const { return Tensor(call("to", {object_, to.given_dtype, to.given_device})); }
  Tensor view(IntArrayRef sizes) const { return made("view", {sizes}); }
  Tensor view(std::initializer_list<int64_t> sizes) const { return view(IntArrayRef(sizes)); }
  Tensor view(ScalarType type) const { return made("view", {type}); }
  Tensor view_as(const Tensor& other) const { return made("view_as", {other.object_}); }
  Tensor reshape(IntArrayRef sizes) const { return made("reshape", {sizes}); }
  Tensor permute(IntArrayRef order) const { return made("permute", {order}); }
  Tensor transpose(int64_t one, int64_t other) const { return made("transpose", {one, other}); }
  Tensor t() const { return made("t"); }
  Tensor flatten(int64_t first = 0, int64_t last = -1) const { return made("flatten", {first, last}); }
  Tensor squeeze() const { return made("squeeze"); }
  Tensor squeeze(int64_t dim) const { return made("squeeze", {dim}); }
  Tensor unsqueeze(int64_t dim) const { return made("unsqueeze", {dim}); }
  Tensor select(int64_t dim, int64_t index) const { return made("select", {dim, index}); }
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const { return made("narrow", {dim, start, length}); }
  Tensor slice(int64_t dim = 0, std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
               int64_t step = 1) const {
    return Tensor(call("slice_of", {object_, dim, start, end, step}));
  }
  Tensor sum() const { return made("sum"); }
  Tensor sum(IntArrayRef dims, bool keep = false) const { return made("sum", {dims, keep}); }
  Tensor new_empty(IntArrayRef sizes) const { return made("new_empty", {sizes}); }
  Tensor new_zeros(IntArrayRef sizes) const { return made("new_zeros", {sizes}); }
  Tensor& zero_() const { return changed("zero_"); }
  Tensor& fill_(const Scalar& number) const { return changed("fill_", {number.value}); }
  Tensor& copy_(const Tensor& from, bool async = false) const { return changed("copy_", {from.object_, async}); }

 private:
  using Arguments = std::initializer_list<Object>;
  // In torch, a tensor that is not defined has the sizes of an empty one.
  Object attribute(const char* name) const { return (defined() ? object_ : call("no_tensor")).attribute(name); }
  Object method(const char* name, Arguments arguments = {}) const { return attribute(name)(arguments); }
  size_t wrapped(int64_t index) const {
    if (index < -dim() || index >= dim()) method("size", {index});  // which raises torch's error
    return index < 0 ? index + dim() : index;
  }
  Tensor made(const char* name, Arguments arguments = {}) const { return Tensor(method(name, arguments)); }
  Tensor& changed(const char* name, Arguments arguments = {}) const {
    return method(name, arguments), const_cast<Tensor&>(*this);
  }

  // Torch's sizes outlive the call, and two calls give iterators of one range. So each list is made once.
  static const IntArrayRef& kept(const IntArrayRef& numbers) {
    static auto& lists = *new std::vector<const IntArrayRef*>;
    Lock lock;
    for (const IntArrayRef* list : lists)
      if (*list == numbers) return *list;
    return *lists.emplace_back(new IntArrayRef(numbers));
  }

  Object object_;
  void* data_ = nullptr;
  ScalarType type_ = kFloat;
  IntArrayRef sizes_ = {0}, strides_ = {1};
  int64_t numel_ = 0;
};

}  // namespace stand_in::aten

namespace stand_in {

template <>
struct Convert<aten::Tensor> {
  static constexpr const char* schema = "Tensor";
  static aten::Tensor from(const Object& object) { return aten::Tensor(call("require_tensor", {object})); }
  static Object to(const aten::Tensor& tensor) { return tensor.object(); }
};

inline aten::Tensor make(const char* function, std::initializer_list<Object> arguments,
                        const api::TensorOptions& options) {
  return aten::Tensor(call("make", {function, Object::tuple(arguments), options.given_dtype, options.given_device}));
}

}  // namespace stand_in

namespace stand_in::aten {

using TensorList = ArrayRef<Tensor>;
inline Device device_of(const Tensor& tensor) { return tensor.device(); }

#define STAND_IN_FACTORY(name)                                                                                \
  inline Tensor name(IntArrayRef sizes, TensorOptions options = {}) { return make(#name, {sizes}, options); } \
  inline Tensor name##_like(const Tensor& model, TensorOptions options = {}) {                                \
    return make(#name "_like", {model}, options);                                                             \
  }
STAND_IN_FACTORY(empty) STAND_IN_FACTORY(zeros) STAND_IN_FACTORY(ones)

inline Tensor full(IntArrayRef sizes, const Scalar& number, TensorOptions options = {}) {
  return make("full", {sizes, number.value}, options);
}
inline Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {}) {
  return make("empty_strided", {sizes, strides}, options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {}) {
  return Tensor(call("from_blob", {reinterpret_cast<uint64_t>(data), empty({0}, options), sizes, strides}));
}
inline Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options = {}) {
  return from_blob(data, sizes, IntArrayRef(), options);
}
inline Tensor cat(TensorList parts, int64_t dim = 0) { return make("cat", {parts, dim}, {}); }

}  // namespace stand_in::aten
