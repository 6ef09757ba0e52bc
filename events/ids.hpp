#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace airlock {

namespace id_prefix {
inline constexpr std::string_view sandbox = "sbx_";
inline constexpr std::string_view operation = "op_";
inline constexpr std::string_view process = "proc_";
inline constexpr std::string_view terminal = "term_";
inline constexpr std::string_view file_watch = "watch_";
inline constexpr std::string_view port = "port_";
inline constexpr std::string_view protocol = "proto_";
inline constexpr std::string_view snapshot = "snap_";
inline constexpr std::string_view request = "req_";
inline constexpr std::string_view token = "tok_";
inline constexpr std::string_view webhook = "hook_";
inline constexpr std::string_view volume = "vol_";
}  // namespace id_prefix

/// Returns that many random bytes. A seam, so that tests can be seeded.
using RandomSource = std::function<std::string(std::size_t)>;

/// `prefix` and a version 7 UUID.
std::string make_id(std::string_view prefix, Instant now, const RandomSource& random);

/// An id that has the routing key of `sandbox`, so that it leads there with no lookup.
std::string make_id_within(std::string_view sandbox, std::string_view prefix, Instant now,
                           const RandomSource& random);

std::string_view routing_key(std::string_view id);

/// Whether `text` is `prefix` and a hyphenated UUID in lower case.
bool is_id(std::string_view text, std::string_view prefix);

/// The 32 hex digits of an id's UUID.
std::string hex_digits_of(std::string_view id);

/// The reverse of hex_digits_of(). Empty unless `digits` are 32 hex digits in lower case.
std::optional<std::string> id_from_hex_digits(std::string_view prefix, std::string_view digits);

}  // namespace airlock
