#pragma once

#include <charconv>

#include "base/json.hpp"

// Writes the same JSON as to_text() without building a Json tree, which takes several allocations
// for each field. Used on the path of every request.
namespace airlock {

/// Builds the text of a JSON object, with its fields in the order in which they are added.
class JsonObject {
 public:
  /// Adds a field. `name` must need no escaping, and must not have been added before.
  template <class Value>
  JsonObject& add(std::string_view name, const Value& value);

  [[nodiscard]] const std::string& text() const& { return text_; }
  [[nodiscard]] std::string text() && { return std::move(text_); }

 private:
  void begin_field(std::string_view name);

  std::string text_ = "{}";
};

void append_json_string(std::string& text, std::string_view value);
void append_json_tree(std::string& text, const Json& value);

/// A Json tree has its fields in this order.
template <class One, class Other>
using IsNamedBefore = std::bool_constant<(std::string_view(One::name) < Other::name)>;

template <class Value>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): one flat branch for each kind.
void append_json(std::string& text, const Value& value) {
  if constexpr (std::same_as<Value, JsonObject>) {
    text += value.text();
  } else if constexpr (std::same_as<Value, Json>) {
    append_json_tree(text, value);
  } else if constexpr (requires { value.append_to(text); }) {
    value.append_to(text);
  } else if constexpr (std::same_as<Value, std::nullptr_t>) {
    text += "null";
  } else if constexpr (std::same_as<Value, bool>) {
    text += value ? "true" : "false";
  } else if constexpr (std::integral<Value>) {
    std::array<char, 24> digits{};
    text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  } else if constexpr (std::convertible_to<Value, std::string_view>) {
    append_json_string(text, value);
  } else if constexpr (std::same_as<Value, Instant>) {
    append_json_string(text, format_instant(value));
  } else if constexpr (std::is_enum_v<Value>) {
    append_json_string(text, boost::describe::enum_to_string(value, "unknown"));
  } else if constexpr (requires { value.has_value(); }) {
    value ? append_json(text, *value) : append_json(text, nullptr);
  } else if constexpr (boost::describe::has_describe_members<Value>::value) {
    text += '{';
    boost::mp11::mp_for_each<boost::mp11::mp_sort<FieldsOf<Value>, IsNamedBefore>>([&](auto field) {
      text.append(text.back() == '{' ? "\"" : ",\"").append(field.name).append("\":");
      append_json(text, value.*field.pointer);
    });
    text += '}';
  } else if constexpr (std::ranges::range<Value> && !requires { typename Value::mapped_type; }) {
    text += '[';
    for (const auto& item : value) {
      if (text.back() != '[') text += ',';
      append_json(text, item);
    }
    text += ']';
  } else {
    append_json_tree(text, Json(value));
  }
}

template <class Value>
JsonObject& JsonObject::add(std::string_view name, const Value& value) {
  begin_field(name);
  append_json(text_, value);
  text_ += '}';
  return *this;
}

}  // namespace airlock
