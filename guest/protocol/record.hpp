#pragma once

#include "guest/protocol/messages.hpp"

/// The record of what a guest's processes do. docs/reference/record.md describes its entries.
namespace airlock::protocol {

/// An entry's source is the process of a Run, or one of these.
inline constexpr const char* source_of_tools = "files";
inline constexpr const char* source_of_others = "system";

struct RecordEntry {
  std::string kind;
  std::int64_t unix_ms = 0;
  std::uint64_t program = 0;
  std::uint64_t parent = 0;
  int pid = 0;
  std::string user;
  std::string path;
  std::string from;
  std::vector<std::string> argv;
  bool is_cut = false;
  int code = 0;
  int signal = 0;
  std::string address;
  int port = 0;
  std::uint64_t count = 0;  ///< Bytes of input, or entries that are missing.
  std::string text;
  std::string sha256;
  std::string source;
};

#define AIRLOCK_RECORD_FIELDS                                                                 \
  kind, unix_ms, program, parent, pid, user, path, from, argv, is_cut, code, signal, address, \
      port, count, text, sha256, source

// Most fields of an entry are empty, and are left out.
inline void to_json(nlohmann::json& json, const RecordEntry& entry) {
  const RecordEntry blank;
#define AIRLOCK_UNLESS_EMPTY(field) \
  if (entry.field != blank.field) json[#field] = entry.field;
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(AIRLOCK_UNLESS_EMPTY, AIRLOCK_RECORD_FIELDS))
#undef AIRLOCK_UNLESS_EMPTY
}

inline void from_json(const nlohmann::json& json, RecordEntry& entry) {
#define AIRLOCK_OR_EMPTY(field) entry.field = json.value(#field, decltype(entry.field){});
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(AIRLOCK_OR_EMPTY, AIRLOCK_RECORD_FIELDS))
#undef AIRLOCK_OR_EMPTY
}
#undef AIRLOCK_RECORD_FIELDS

/// Turns the record on or off. It is off after a boot, and a Run that `is_recorded` turns it on.
struct SetRecord {
  static constexpr std::string_view op = "set_record";
  bool is_on = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SetRecord, is_on)

/// Drops the entries below `stored`, and is answered once others should be taken: when a command
/// has ended, when there are many, or when they have waited for long. Each incarnation numbers its
/// entries from 0, and drops those of the one before.
struct AwaitRecord {
  static constexpr std::string_view op = "await_record";
  std::uint64_t stored = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(AwaitRecord, stored)

/// Answered with RecordPage.
struct ReadRecord {
  static constexpr std::string_view op = "read_record";
  std::uint64_t from = 0;
  /// First stops all processes until the next Hello, so that none is missed.
  bool freezes = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ReadRecord, from, freezes)

struct RecordPage {
  std::uint64_t first = 0;  ///< The number of the first entry.
  std::vector<RecordEntry> entries;
  bool has_more = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RecordPage, first, entries, has_more)

}  // namespace airlock::protocol
