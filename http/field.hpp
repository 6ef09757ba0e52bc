#pragma once

#include "base/json.hpp"
#include "events/sandbox_spec.hpp"

namespace airlock::http {

/// A part of a request's JSON, which knows its own name. A wrong type is refused with 422 and a
/// wrong value with 400. Null counts as absent. No message quotes a value, which may be a secret.
class Field {
 public:
  /// Views `value`, which must outlive it.
  explicit Field(const Json& value, std::string name = {})
      : value_(&value), name_(std::move(name)) {}

  /// A member of this object. Those of an absent object are absent.
  [[nodiscard]] Field operator[](const char* member) const;
  explicit operator bool() const { return !value_->is_null(); }
  [[nodiscard]] const Json& json() const { return *value_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// At most `bytes_max` long, with no NUL.
  [[nodiscard]] std::string text(std::size_t bytes_max) const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] Duration duration() const;
  [[nodiscard]] std::string base64(std::size_t bytes_max) const;
  [[nodiscard]] const Json::array_t& array() const;
  [[nodiscard]] const Json::object_t& object() const;
  /// Must be one of `choices`.
  [[nodiscard]] std::string choice(std::initializer_list<std::string_view> choices) const;
  /// The word `true` or `false`, as a query or a label has it.
  [[nodiscard]] bool flag() const { return choice({"true", "false"}) == "true"; }

  /// A member or element, whose faults are reported under this field's name.
  [[nodiscard]] Field part(const Json& value) const { return Field(value, name_); }

  /// `rule` completes a sentence that starts with the field's name.
  [[noreturn]] void refuse(const std::string& rule) const;
  void require_type(bool holds, const std::string& type) const;

 private:
  const Json* value_;
  std::string name_;
};

/// A positive decimal and one of s, m, h, d. It is rounded up to whole milliseconds.
std::optional<Duration> parse_duration(std::string_view text);

struct MapLimits {
  std::size_t entries;
  std::size_t key_bytes;
  std::size_t value_bytes;
  std::size_t total_bytes;
};

inline constexpr MapLimits environment_limits{256, 128, 8192, 65536};
inline constexpr MapLimits metadata_limits{64, 128, 1024, 16384};
inline constexpr std::size_t sandbox_name_bytes_max = 256;
inline constexpr std::size_t mount_path_bytes_max = 1024;

Environment read_environment(const Field& field, const MapLimits& limits = environment_limits);
Json read_metadata(const Field& field, const MapLimits& limits = metadata_limits);

}  // namespace airlock::http
