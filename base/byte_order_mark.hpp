#pragma once

#include <string>
#include <string_view>

namespace airlock {

/// Editors on Windows write the mark at the start of a UTF-8 file.
inline std::string without_byte_order_mark(std::string text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  if (text.starts_with(mark)) text.erase(0, mark.size());
  return text;
}

}  // namespace airlock
