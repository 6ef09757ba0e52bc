#pragma once

#include "base/files.hpp"
#include "events/guest_record.hpp"

/// The files of a sandbox's record. Each is a line with a salt, and then one JSON object a line. It
/// never changes. Calls that take a folder wait for the disk.
namespace airlock {

struct PartName {
  std::uint64_t batch = 0;
  std::string source;
  std::string sha256;

  /// Sorts by batch.
  [[nodiscard]] std::string text() const;
  static std::optional<PartName> parse(std::string_view text);
  /// Whether the log has it, and has not erased it.
  [[nodiscard]] bool is_kept_by(const GuestRecord& record) const {
    return batch < record.batches && !record.is_erased(batch, source);
  }
};

/// Oldest first.
std::vector<PartName> list_parts(const Path& folder);

/// Throws if the part is missing or was changed.
std::vector<Json> read_part(const Path& folder, const PartName& name);

void remove_erased_parts(const Path& folder, const GuestRecord& record);

}  // namespace airlock
