#pragma once

#include <string>

#include "events/log/key_value.hpp"

/// The keys of the log. docs/internals/storage.md gives their values.
namespace airlock::log_key {

inline constexpr std::string_view records = "log/record/";
inline constexpr std::string_view streams = "log/stream/";
inline constexpr std::string_view chains = "log/chain/";
inline constexpr std::string_view heads = "log/head/";
inline constexpr std::string_view epochs = "log/epoch/";
inline constexpr std::string_view redactions = "log/redacting/";
inline constexpr std::string_view repaired = "log/repaired";

inline std::string record(std::uint64_t position) {
  return std::string(records) + encode_ordinal(position);
}

/// The prefix of a stream's keys, each of which ends with a sequence.
inline std::string stream(std::string_view id) { return std::string(streams).append(id) + '/'; }

/// The prefix of a chain's keys, each of which ends with a link number.
inline std::string chain(std::string_view sandbox) {
  return std::string(chains).append(sandbox) + '/';
}

inline std::string head(std::string_view sandbox) { return std::string(heads).append(sandbox); }

inline std::string epoch(std::string_view sandbox) { return std::string(epochs).append(sandbox); }

}  // namespace airlock::log_key
