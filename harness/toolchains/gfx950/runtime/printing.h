// A kernel's `printf`. The text is kept for Python, which shows its beginning.
#pragma once
#include <bit>

#include "builtins.h"

namespace gfx950 {

inline std::string printed;
constexpr size_t kMostPrinted = 2000;

inline std::string converted(std::string conversion, uint64_t value) {
  const char kind = conversion.back();
  if (std::strchr("aAeEfFgG", kind)) return format(conversion.c_str(), std::bit_cast<double>(value));
  // Only a constant or the lane's own array can hold a string, so nothing else is read.
  if (kind == 's' && !memory.find(reinterpret_cast<const char*>(value), 1) &&
      !is_on_stack(now.lane->thread, reinterpret_cast<const char*>(value)))
    return "(not a string)";
  return kind == 'n' || conversion.find('*') != conversion.npos ? conversion : format(conversion.c_str(), value);
}

// (format, values, count of those)
BUILTIN(print) {
  const uint64_t* value = call.get<const uint64_t*>(1);
  const uint64_t* const end = value + call.get(2);
  for (const char* rest = call.get<const char*>(0); *rest && printed.size() < kMostPrinted; rest++) {
    if (*rest != '%' || *++rest == '%') {
      printed += *rest;
      continue;
    }
    const size_t length = std::strcspn(rest, "diouxXaAeEfFgGcspn");
    if (!rest[length] || value == end) return;
    printed += converted(std::string(rest - 1, length + 2), *value++);
    rest += length;
  }
}

}  // namespace gfx950
