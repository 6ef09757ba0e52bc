#include "base/json_text.hpp"

namespace airlock {

void JsonObject::begin_field(std::string_view name) {
  constexpr std::size_t usual_bytes = 511;
  if (text_.size() > 2) {
    text_.back() = ',';
  } else {
    text_.pop_back();
    text_.reserve(usual_bytes);
  }
  text_.push_back('"');
  text_.append(name);
  text_.push_back('"');
  text_.push_back(':');
}

void append_json_string(std::string& text, std::string_view value) {
  // With no early exit, the compiler tests many letters at a time.
  unsigned special = 0;
  for (const unsigned char letter : value) {
    special |= static_cast<unsigned>(letter < ' ') | static_cast<unsigned>(letter > '~') |
               static_cast<unsigned>(letter == '"') | static_cast<unsigned>(letter == '\\');
  }
  if (special != 0) {
    text += to_text(value);
    return;
  }
  text.push_back('"');
  text.append(value);
  text.push_back('"');
}

void append_json_tree(std::string& text, const Json& value) {
  if (value.is_string()) return append_json_string(text, value.get_ref<const std::string&>());
  if (value.is_null()) return append_json(text, nullptr);
  if (value.is_boolean()) return append_json(text, value.get<bool>());
  if (value.is_number_unsigned()) return append_json(text, value.get<std::uint64_t>());
  if (value.is_number_integer()) return append_json(text, value.get<std::int64_t>());
  if (value.is_array()) return append_json(text, value.get_ref<const Json::array_t&>());
  if (!value.is_object()) {
    text += to_text(value);
    return;
  }
  text.push_back('{');
  for (const auto& [name, field] : value.get_ref<const Json::object_t&>()) {
    if (text.back() != '{') text.push_back(',');
    append_json_string(text, name);
    text.push_back(':');
    append_json_tree(text, field);
  }
  text.push_back('}');
}

}  // namespace airlock
