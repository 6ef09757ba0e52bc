#include "events/support/json_text.hpp"

#include <algorithm>

namespace airlock {

void append_json_string(std::string& text, std::string_view value) {
  const bool is_plain = std::ranges::all_of(value, [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  });
  if (is_plain) {
    text.append(1, '"').append(value).append(1, '"');
  } else {
    text += to_text(value);
  }
}

}  // namespace airlock
