#include "http/field.hpp"

#include <fmt/format.h>

#include "base/crypto.hpp"
#include "http/invalid_request.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

void require_within(const Field& field, const MapLimits& limits) {
  if (field.object().size() > limits.entries) {
    field.refuse(fmt::format("may have at most {} entries", limits.entries));
  }
  std::size_t total = 0;
  for (const auto& [key, value] : field.object()) {
    if (key.size() > limits.key_bytes || key.find('\0') != std::string::npos) {
      field.refuse(fmt::format("needs keys of at most {} bytes, with no NUL", limits.key_bytes));
    }
    total +=
        key.size() + (value.is_string() ? field.part(value).text(limits.value_bytes).size() : 0);
  }
  if (total > limits.total_bytes) {
    field.refuse(fmt::format("may have at most {} bytes in all", limits.total_bytes));
  }
}

}  // namespace

Field Field::operator[](const char* member) const {
  static const Json absent;
  const std::string name = name_.empty() ? member : name_ + '.' + member;
  if (!*this && !name_.empty()) return Field(absent, name);
  const auto found = object().find(member);
  return Field(found == object().end() ? absent : found->second, name);
}

void Field::refuse(const std::string& rule) const {
  throw InvalidRequest(400, name_ + ' ' + rule, {{"field", name_}});
}

void Field::require_type(bool holds, const std::string& type) const {
  if (holds) return;
  if (name_.empty()) throw InvalidRequest(422, "the body must be " + type);
  throw InvalidRequest(
      422,
      *this ? fmt::format("{} needs {}, not a value of type {}", name_, type, value_->type_name())
            : fmt::format("{} is missing; it needs {}", name_, type),
      {{"field", name_}});
}

std::string Field::text(std::size_t bytes_max) const {
  require_type(value_->is_string(), "a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.size() > bytes_max) refuse(fmt::format("has a string of over {} bytes", bytes_max));
  if (text.find('\0') != std::string::npos) refuse("may not contain NUL");
  return text;
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  require_type(value_->is_number_integer(), "an integer");
  const bool fits = !value_->is_number_unsigned() || value_->get<std::uint64_t>() <= INT64_MAX;
  const auto number = value_->get<std::int64_t>();
  if (!fits || number < least || number > most) {
    refuse(fmt::format("must be from {} to {}", least, most));
  }
  return number;
}

bool Field::boolean() const {
  require_type(value_->is_boolean(), "true or false");
  return *value_;
}

Duration Field::duration() const {
  const std::optional<Duration> parsed = parse_duration(text(SIZE_MAX));
  if (!parsed) refuse("must be a positive number and one of s, m, h, d, as in 30s or 1.5m");
  return *parsed;
}

std::string Field::base64(std::size_t bytes_max) const {
  std::optional<std::string> bytes = from_base64(text(SIZE_MAX));
  if (!bytes) refuse("must be padded base64");
  if (bytes->size() > bytes_max) refuse(fmt::format("may hold at most {} bytes", bytes_max));
  return std::move(*bytes);
}

const Json::array_t& Field::array() const {
  require_type(value_->is_array(), "an array");
  return value_->get_ref<const Json::array_t&>();
}

const Json::object_t& Field::object() const {
  require_type(value_->is_object(), "an object");
  return value_->get_ref<const Json::object_t&>();
}

std::string Field::choice(std::initializer_list<std::string_view> choices) const {
  std::string chosen = text(SIZE_MAX);
  if (std::ranges::count(choices, chosen) == 0) {
    refuse(fmt::format("must be one of {}", fmt::join(choices, ", ")));
  }
  return chosen;
}

std::optional<Duration> parse_duration(std::string_view text) {
  static const std::map<char, std::uint64_t> unit_milliseconds{
      {'s', 1000}, {'m', 60'000}, {'h', 3'600'000}, {'d', 86'400'000}};
  if (text.empty() || text.size() > 24 || !unit_milliseconds.contains(text.back())) return {};
  const std::uint64_t unit = unit_milliseconds.at(text.back());
  text.remove_suffix(1);

  const std::string_view whole = text.substr(0, text.find('.'));
  const std::string_view fraction =
      whole.size() < text.size() ? text.substr(whole.size() + 1) : "0";
  const std::optional<std::uint64_t> units = parse_unsigned(whole);
  if (!units || whole.size() > 9 || fraction.empty() ||
      fraction.find_first_not_of("0123456789") != std::string_view::npos) {
    return std::nullopt;
  }
  // Digit by digit from the right, which is exact where floating point is not.
  std::uint64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + static_cast<std::uint64_t>(*digit - '0') * unit + 9) / 10;
  }
  const Duration duration(*units * unit + part);
  return duration > Duration::zero() ? std::optional(duration) : std::nullopt;
}

Environment read_environment(const Field& field, const MapLimits& limits) {
  Environment environment;
  if (!field) return environment;
  require_within(field, limits);
  for (const auto& [name, value] : field.object()) {
    if (name.empty() || name.find('=') != std::string::npos) {
      field.refuse("needs names that are not empty and have no '='");
    }
    environment.emplace(name, field.part(value).text(SIZE_MAX));
  }
  return environment;
}

Json read_metadata(const Field& field, const MapLimits& limits) {
  if (!field) return Json::object();
  require_within(field, limits);
  for (const auto& [key, value] : field.object()) {
    field.part(value).require_type(
        value.is_string() || value.is_boolean() || value.is_number_integer(),
        "strings, integers or booleans");
    if (value.is_number()) std::ignore = field.part(value).integer(INT64_MIN, INT64_MAX);
  }
  return field.json();
}

}  // namespace airlock::http
