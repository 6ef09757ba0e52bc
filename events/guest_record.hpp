#pragma once

#include "events/event.hpp"

/// The record is what a guest's kernel reports of its processes. Its entries lie beside the output,
/// in *parts*, and the chain has their digests. docs/internals/record.md has the design.
namespace airlock {

/// One batch's entries that descend from one source.
struct RecordPart {
  std::string source;  ///< The session that started the command, `files` or `system`.
  std::uint64_t entries = 0;
  std::string sha256;  ///< Empty if the entries were not stored.
};
BOOST_DESCRIBE_STRUCT(RecordPart, (), (source, entries, sha256))

struct RecordExtended {
  static constexpr std::string_view type = "sandbox.record_extended";
  std::uint64_t batch = 0;
  std::string incarnation;
  std::uint64_t until = 0;  ///< The number of that incarnation's next entry.
  std::vector<RecordPart> parts;
  std::uint64_t bytes = 0;
  std::uint64_t missing = 0;  ///< Entries that the guest says it has lost.
};
BOOST_DESCRIBE_STRUCT(RecordExtended, (), (batch, incarnation, until, parts, bytes, missing))

/// The guest may have had entries that the host could not take.
struct RecordInterrupted {
  static constexpr std::string_view type = "sandbox.record_interrupted";
  std::string cause;
};
BOOST_DESCRIBE_STRUCT(RecordInterrupted, (), (cause))

/// Erases what is stored so far, of one source or of all. A command's later entries go too.
struct RecordErased {
  static constexpr std::string_view type = "sandbox.record_erased";
  std::optional<std::string> source;
};
BOOST_DESCRIBE_STRUCT(RecordErased, (), (source))

struct GuestRecord {
  static constexpr std::uint64_t for_good = INT64_MAX;

  std::uint64_t batches = 0;
  std::string incarnation;
  std::uint64_t earlier_entries = 0;  ///< Of the incarnations before that one.
  std::uint64_t until = 0;
  std::uint64_t bytes = 0;  ///< Since the last purge.
  std::uint64_t purged_batches = 0;
  std::map<std::string, std::uint64_t> redacted_batches;  ///< By source.

  [[nodiscard]] std::uint64_t next_entry_of(const std::string& life) const {
    return life == incarnation ? until : 0;
  }
  /// Guests number their entries in each incarnation, and the record numbers them throughout.
  [[nodiscard]] std::uint64_t first_number_of(const std::string& life) const {
    return earlier_entries + until - next_entry_of(life);
  }
  [[nodiscard]] bool is_redacted(std::uint64_t batch, const std::string& source) const {
    const auto found = redacted_batches.find(source);
    return found != redacted_batches.end() && batch < found->second;
  }
  [[nodiscard]] bool is_erased(std::uint64_t batch, const std::string& source) const {
    return batch < purged_batches || is_redacted(batch, source);
  }
};
BOOST_DESCRIBE_STRUCT(GuestRecord, (),
                      (batches, incarnation, earlier_entries, until, bytes, purged_batches,
                       redacted_batches))

}  // namespace airlock
