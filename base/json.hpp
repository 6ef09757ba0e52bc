#pragma once

#include <boost/describe.hpp>
#include <boost/mp11/algorithm.hpp>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.hpp"
#include "base/time.hpp"

// JSON for every struct and enum that Boost.Describe knows. Field and value names are therefore
// stored formats: renaming one needs a migration. A missing field keeps its default.
namespace airlock {

using Json = nlohmann::json;

template <class Enum>
std::string name_of(Enum value) {
  return boost::describe::enum_to_string(value, "unknown");
}

/// Compact JSON. Invalid UTF-8, as in a message that quotes a path, becomes U+FFFD.
inline std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Enum>
  requires boost::describe::has_describe_enumerators<Enum>::value
void to_json(Json& json, Enum value) {
  json = name_of(value);
}

template <class Enum>
  requires boost::describe::has_describe_enumerators<Enum>::value
void from_json(const Json& json, Enum& value) {
  const auto& name = json.get_ref<const std::string&>();
  if (!boost::describe::enum_from_string(name.c_str(), value)) {
    throw Failure(Errc::failed_precondition, "unknown value '" + name + "'; use a newer Airlock");
  }
}

template <class Struct>
using FieldsOf = boost::describe::describe_members<Struct, boost::describe::mod_public>;

template <class Struct>
  requires boost::describe::has_describe_members<Struct>::value
void to_json(Json& json, const Struct& value) {
  json = Json::object();
  boost::mp11::mp_for_each<FieldsOf<Struct>>(
      [&](auto field) { json[field.name] = value.*field.pointer; });
}

template <class Struct>
  requires boost::describe::has_describe_members<Struct>::value
void from_json(const Json& json, Struct& value) {
  boost::mp11::mp_for_each<FieldsOf<Struct>>([&](auto field) {
    if (const auto found = json.find(field.name); found != json.end()) {
      value.*field.pointer =
          found->template get<std::remove_cvref_t<decltype(value.*field.pointer)>>();
    }
  });
}

}  // namespace airlock

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json();
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<airlock::Instant> {
  static void to_json(json& out, airlock::Instant value) { out = airlock::format_instant(value); }
  static void from_json(const json& in, airlock::Instant& value) {
    value = airlock::parse_instant(in.get_ref<const std::string&>());
  }
};
