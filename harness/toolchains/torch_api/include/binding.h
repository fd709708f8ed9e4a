// PYBIND11_MODULE and TORCH_LIBRARY. Each block is registered as its library loads, and bridge.py runs them.
#pragma once
#include "tensor.h"

namespace stand_in {

template <typename T>
constexpr auto schema_of(int) -> decltype(Convert<T>::schema) { return Convert<T>::schema; }
template <typename T>
constexpr const char* schema_of(...) { return nullptr; }

// Catches what C++ throws, and leaves it set as Python's error.
template <typename Work>
Raw* guarded(Work work) {
  try {
    try {
      return work().new_reference();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      call("fail", {error.what()});
    }
  } catch (const Error& error) {
    Raw* traceback = error.traceback.is_none() ? nullptr : error.traceback.new_reference();
    stand_in_PyErr_Restore(error.type.new_reference(), error.value.new_reference(), traceback);
  }
  return nullptr;
}

// A function, or a lambda.
template <typename F>
struct Signature : Signature<decltype(&F::operator())> {};
template <typename R, typename F, typename... A>
struct Signature<R (F::*)(A...) const> : Signature<R (*)(A...)> {};
template <typename R, typename... A>
struct Signature<R (*)(A...)> {
  template <typename F>
  static Object wrap(F function) {
    constexpr int kFastCall = 0x80;
    static const struct {
      const char* name;
      Raw* (*enter)(Raw*, Raw* const*, intptr_t);
      int flags;
      const char* doc;
    } definition{"function", enter<F>, kFastCall, nullptr};
    const Object self = reinterpret_cast<uint64_t>(new F(function));  // it lives as long as the process
    return Object::own(stand_in_PyCFunction_NewEx(&definition, self.raw(), nullptr));
  }

  // The result, then the arguments.
  static Object schema() {
    static_assert((schema_of<std::decay_t<A>>(0) && ...), "the stand-in cannot infer this schema");
    static_assert(std::is_void_v<R> || schema_of<std::decay_t<R>>(0), "the stand-in cannot infer this schema");
    return Object::tuple(std::initializer_list<Object>{schema_of<std::decay_t<R>>(0), schema_of<std::decay_t<A>>(0)...});
  }

 private:
  template <typename F>
  static Raw* enter(Raw* self, Raw* const* arguments, intptr_t count) {
    return guarded([&] {
      if (count != sizeof...(A)) call("refuse_count", {count, sizeof...(A)});
      F& function = *reinterpret_cast<F*>(Object::borrow(self).as<uint64_t>());
      return invoke(function, arguments, std::index_sequence_for<A...>());
    });
  }

  template <typename F, size_t... I>
  static Object invoke(F& function, [[maybe_unused]] Raw* const* arguments, std::index_sequence<I...>) {
    std::tuple<std::decay_t<A>...> values{Object::borrow(arguments[I]).template as<std::decay_t<A>>()...};
    if constexpr (std::is_void_v<R>) return function(static_cast<A&&>(std::get<I>(values))...), Object();
    else return function(static_cast<A&&>(std::get<I>(values))...);
  }
};

template <typename F>
Object wrapped(F function) { return Signature<F>::wrap(function); }

struct Block {
  const char *kind, *name, *dispatch_key;
  void (*run)(const Object& target);
  Block* next = nullptr;
};

// Hidden, so that each library has a list of its own.
__attribute__((visibility("hidden"))) inline Block* first_block;

inline bool add_block(Block& block) {
  Block** end = &first_block;
  while (*end) end = &(*end)->next;
  return *end = &block;
}

extern "C" __attribute__((used, visibility("default"))) inline Raw* stand_in_bind(Raw* module) {
  return guarded([&] {
    for (const Block* block = first_block; block; block = block->next)
      block->run(call("open_block", {Object::borrow(module), block->kind, block->name, block->dispatch_key}));
    return Object();
  });
}

namespace api {

template <typename F>
F wrap_pybind_function(F function) { return function; }

using DispatchKey = DeviceType;

class Library {
 public:
  explicit Library(const Object& target) : target_(target) {}
  Library& def(const char* schema) { return target_.attribute("define")({schema}), *this; }
  template <typename F>
  Library& def(const char* name_or_schema, F function) {
    return target_.attribute("define")({name_or_schema, wrapped(function), Signature<F>::schema()}), *this;
  }
  template <typename F>
  Library& impl(const char* name, F function) {
    return target_.attribute("implement")({name, wrapped(function)}), *this;
  }
  template <typename F>
  Library& impl(const char* name, DispatchKey key, F function) {
    return target_.attribute("implement")({name, wrapped(function), key == kCUDA ? "CUDA" : "CPU"}), *this;
  }

 private:
  Object target_;
};

}  // namespace api

namespace python {

struct arg {
  explicit arg(const char* name) : parts{name} {}
  template <typename T>
  arg& operator=(const T& value) { return parts.push_back(value), *this; }
  std::vector<Object> parts;  // the name, and the default if there is one
};

class module_ {
 public:
  explicit module_(const Object& target) : target_(target) {}
  std::string& doc() { return doc_; }

  template <typename F, typename... Extra>
  module_& def(const char* name, F function, const Extra&... extras) {
    return call("bind", {target_, name, wrapped(function), described(extras)...}), *this;
  }

 private:
  static Object described(const char* /* doc */) { return {}; }
  static Object described(const arg& argument) { return Object::tuple(argument.parts); }

  Object target_;
  std::string doc_;
};
using module = module_;

}  // namespace python
}  // namespace stand_in

#define STAND_IN_TEXT(name) #name
#define STAND_IN_JOIN(a, b) a##b
#define STAND_IN_BLOCK(kind, name, key, Type, variable, id)                                      \
  static void STAND_IN_JOIN(stand_in_body, id)(Type&);                                           \
  static ::stand_in::Block STAND_IN_JOIN(stand_in_block, id){                                    \
      kind, STAND_IN_TEXT(name), key, [](const ::stand_in::Object& target) {                     \
        Type bound(target);                                                                      \
        STAND_IN_JOIN(stand_in_body, id)(bound);                                                 \
      }};                                                                                        \
  static const bool STAND_IN_JOIN(stand_in_added, id) =                                          \
      ::stand_in::add_block(STAND_IN_JOIN(stand_in_block, id));                                  \
  static void STAND_IN_JOIN(stand_in_body, id)(Type& variable)

#define PYBIND11_MODULE(name, m) STAND_IN_BLOCK("module", name, "", ::stand_in::python::module_, m, __COUNTER__)
#define TORCH_LIBRARY(name, m) STAND_IN_BLOCK("library", name, "", ::stand_in::api::Library, m, __COUNTER__)
#define TORCH_LIBRARY_FRAGMENT(name, m) TORCH_LIBRARY(name, m)
#define TORCH_LIBRARY_IMPL(name, key, m) \
  STAND_IN_BLOCK("library", name, #key, ::stand_in::api::Library, m, __COUNTER__)
#define TORCH_FN(function) function
