// Python objects, and calls of bridge.py. Everything else in the stand-in is built on these.
#pragma once
#include <stdint.h>

#include <exception>
#include <initializer_list>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace stand_in {

struct Raw;  // a PyObject

// These are from CPython's stable ABI. Declaring them here spares every build Python.h and its macros.
#define STAND_IN_IMPORT(result, name, ...) \
  extern "C" result stand_in_##name(__VA_ARGS__) __asm__(#name) __attribute__((weak))
STAND_IN_IMPORT(int, Py_IsInitialized);
STAND_IN_IMPORT(int, PyGILState_Ensure);
STAND_IN_IMPORT(void, PyGILState_Release, int);
STAND_IN_IMPORT(void, Py_IncRef, Raw*);
STAND_IN_IMPORT(void, Py_DecRef, Raw*);
STAND_IN_IMPORT(Raw*, Py_BuildValue, const char*, ...);
STAND_IN_IMPORT(int, PyArg_Parse, Raw*, const char*, ...);
STAND_IN_IMPORT(Raw*, PyImport_ImportModule, const char*);
STAND_IN_IMPORT(Raw*, PyObject_GetAttrString, Raw*, const char*);
STAND_IN_IMPORT(Raw*, PyObject_CallObject, Raw*, Raw*);
STAND_IN_IMPORT(Raw*, PyTuple_New, intptr_t);
STAND_IN_IMPORT(int, PyTuple_SetItem, Raw*, intptr_t, Raw*);
STAND_IN_IMPORT(intptr_t, PySequence_Size, Raw*);
STAND_IN_IMPORT(Raw*, PySequence_GetItem, Raw*, intptr_t);
STAND_IN_IMPORT(Raw*, PyCFunction_NewEx, const void*, Raw*, Raw*);
STAND_IN_IMPORT(void, PyErr_Fetch, Raw**, Raw**, Raw**);
STAND_IN_IMPORT(void, PyErr_Restore, Raw*, Raw*, Raw*);
STAND_IN_IMPORT(void, PyErr_NormalizeException, Raw**, Raw**, Raw**);
#undef STAND_IN_IMPORT

// A function that is called through ctypes runs without the interpreter's lock.
struct Lock {
  int state = stand_in_PyGILState_Ensure();
  ~Lock() { stand_in_PyGILState_Release(state); }
};

// Each has `from` and `to`. An operator's argument also has `schema`, its type in torch's words.
template <typename T, typename = void>
struct Convert;

[[noreturn]] inline void throw_python_error();

// A counted reference. An empty one stands for None.
class Object {
 public:
  Object() = default;
  Object(const Object& other) : raw_(other.raw_ ? other.new_reference() : nullptr) {}
  Object(Object&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  template <typename T, typename = decltype(Convert<std::decay_t<const T>>::to)>
  Object(const T& value) : Object(Convert<std::decay_t<const T>>::to(value)) {}
  Object& operator=(Object other) { return std::swap(raw_, other.raw_), *this; }
  ~Object() {
    if (raw_ && stand_in_Py_IsInitialized()) Lock(), stand_in_Py_DecRef(raw_);
  }

  // Takes over a new reference, which is null if the call that made it raised.
  static Object own(Raw* raw) {
    if (!raw) throw_python_error();
    Object object;
    if (raw == none()) stand_in_Py_DecRef(raw);
    else object.raw_ = raw;
    return object;
  }
  static Object borrow(Raw* raw) { return stand_in_Py_IncRef(raw), own(raw); }

  template <typename T>
  static Object build(const char* format, T value) {
    return Lock(), own(stand_in_Py_BuildValue(format, value));
  }

  template <typename T>
  T parse(const char* format) const {
    Lock lock;
    T value;
    if (!stand_in_PyArg_Parse(raw(), format, &value)) throw_python_error();
    return value;
  }

  template <typename Items>
  static Object tuple(const Items& items) {
    Lock lock;
    Object made = own(stand_in_PyTuple_New(items.size()));
    intptr_t index = 0;
    for (const auto& item : items) stand_in_PyTuple_SetItem(made.raw_, index++, Object(item).new_reference());
    return made;
  }

  template <typename T>
  T as() const {
    return Convert<T>::from(*this);
  }

  bool is_none() const { return !raw_; }
  Raw* raw() const { return raw_ ? raw_ : none(); }
  Raw* new_reference() const { return Lock(), stand_in_Py_IncRef(raw()), raw(); }
  Object attribute(const char* name) const { return Lock(), own(stand_in_PyObject_GetAttrString(raw(), name)); }
  Object item(intptr_t index) const { return Lock(), own(stand_in_PySequence_GetItem(raw(), index)); }

  intptr_t length() const {
    Lock lock;
    const intptr_t count = stand_in_PySequence_Size(raw());
    if (count < 0) throw_python_error();
    return count;
  }

  Object operator()(std::initializer_list<Object> arguments = {}) const {
    return Lock(), own(stand_in_PyObject_CallObject(raw(), tuple(arguments).raw_));
  }

 private:
  static Raw* none() {
    static Raw* const found = (Lock(), stand_in_Py_BuildValue(""));
    return found;
  }

  Raw* raw_ = nullptr;
};

inline Object call(const char* function, std::initializer_list<Object> arguments = {}) {
  static const Object bridge = (Lock(), Object::own(stand_in_PyImport_ImportModule("stand_in_bridge")));
  return bridge.attribute(function)(arguments);
}

// A Python exception on its way through C++. Like torch's own errors, it can be caught there.
struct Error : std::exception {
  Object type, value, traceback;
  std::string text;
  const char* what() const noexcept override { return text.c_str(); }
};

inline void throw_python_error() {
  Raw* parts[3];
  stand_in_PyErr_Fetch(parts, parts + 1, parts + 2);
  stand_in_PyErr_NormalizeException(parts, parts + 1, parts + 2);
  Error error;
  error.type = Object::own(parts[0]), error.value = Object::own(parts[1]);
  if (parts[2]) error.traceback = Object::own(parts[2]);
  error.text = error.value.attribute("__str__")().parse<const char*>("s");
  throw error;
}

template <>
struct Convert<bool> {
  static constexpr const char* schema = "bool";
  static bool from(const Object& object) { return object.parse<int>("p"); }
  static Object to(bool value) { return call("as_bool", {Object::build("i", int(value))}); }
};

template <typename T>
struct Convert<T, std::enable_if_t<std::is_integral_v<T>>> {
  static constexpr const char* schema = std::is_same_v<T, int64_t> ? "int" : nullptr;
  static T from(const Object& object) {
    const long long value = object.parse<long long>(std::is_same_v<T, uint64_t> ? "K" : "L");
    if (static_cast<long long>(T(value)) != value) call("refuse_argument", {object});
    return T(value);
  }
  static Object to(T value) { return Object::build(std::is_signed_v<T> ? "L" : "K", static_cast<long long>(value)); }
};

template <typename T>
struct Convert<T, std::enable_if_t<std::is_floating_point_v<T>>> {
  static constexpr const char* schema = std::is_same_v<T, double> ? "float" : nullptr;
  static T from(const Object& object) { return T(object.parse<double>("d")); }
  static Object to(T value) { return Object::build("d", double(value)); }
};

template <>
struct Convert<const char*> {
  static const char* from(const Object& object) { return object.parse<const char*>("s"); }
  static Object to(const char* text) { return Object::build("s", text); }
};

template <>
struct Convert<std::string> {
  static constexpr const char* schema = "str";
  static std::string from(const Object& object) { return object.parse<const char*>("s"); }
  static Object to(const std::string& text) { return Object::build("s", text.c_str()); }
};

template <typename T>
struct Convert<std::vector<T>> {
  static std::vector<T> from(const Object& object) {
    std::vector<T> items;
    for (intptr_t index = 0, count = object.length(); index < count; index++)
      items.push_back(object.item(index).template as<T>());
    return items;
  }
  static Object to(const std::vector<T>& items) { return call("as_list", {Object::tuple(items)}); }
};

template <typename T>
struct Convert<std::optional<T>> {
  static std::optional<T> from(const Object& object) {
    return object.is_none() ? std::optional<T>() : object.template as<T>();
  }
  static Object to(const std::optional<T>& value) { return value ? Object(*value) : Object(); }
};

template <typename... T>
struct Convert<std::tuple<T...>> {
  static Object to(const std::tuple<T...>& parts) {
    return std::apply([](const T&... part) { return Object::tuple(std::initializer_list<Object>{part...}); }, parts);
  }
};

template <typename A, typename B>
struct Convert<std::pair<A, B>> {
  static Object to(const std::pair<A, B>& pair) { return std::tuple<A, B>(pair); }
};

}  // namespace stand_in
