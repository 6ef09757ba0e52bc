#pragma once

#include <set>

#include "events/machine.hpp"
#include "storage/page_table.hpp"

/// The JSON record of a folder's stored disk and memory, and its packs. Calls wait for the disk.
namespace airlock::storage {

/// The record is image.json until the guest runs again, then parent.json: the next image's base.
inline constexpr const char* image_file = "image.json";
inline constexpr const char* parent_file = "parent.json";

/// Earlier versions describe images in whole files, not in packs: see whole_image.hpp.
inline constexpr int image_version = 3;

/// What a guest's agent has reported about the writes to its disk.
struct DiskReport {
  /// The pages in which the flat disk may differ from the stored one, or nullopt if unknown.
  std::optional<PageRanges> written;
  std::string next_epoch;  ///< The write epoch that began then. Empty if the guest was not asked.
};

struct ImageRecord {
  PageTable memory;  ///< Has no pages if the RAM is part of the VMM's state file.
  PageTable disk;    ///< If the folder also has a flat disk, that takes precedence.
  std::uint64_t state_checksum = 0;
  std::string disk_epoch;  ///< `disk` has every write from before this write epoch.
  DiskReport disk_report;  ///< Valid until the guest runs again.
  /// The digest of the flat memory that the guest last mapped: a base for building the next one.
  std::uint64_t mapped_memory = 0;
  PageRanges hot_pages;  ///< Memory pages to read ahead on a restore.

  std::set<PackId> template_packs;  ///< Shared by many sandboxes, so never compacted.
  std::set<PackId> own_packs;       ///< Written since the previous checkpoint or fork.
  bool is_captured = false;         ///< A checkpoint or a fork has already counted `own_packs`.

  /// Returns the number of references to each pack from both page tables.
  [[nodiscard]] std::map<PackId, std::int64_t> pointers() const;
};

/// Durably writes image.json and removes parent.json. Sync the packs, state and flat disk first.
void write_image(const Path& folder, const ImageRecord& record);
/// Writes the record as parent.json, without syncing it.
void write_parent(const Path& folder, const ImageRecord& record);

/// Reads a record. Returns nullopt if the file is missing or of an earlier version. Throws if it is
/// of a later version, and throws damaged_store() if its checksum is wrong.
std::optional<ImageRecord> read_record(const Path& file);

/// Reads parent.json, the base of the next image. Returns an empty record if missing or damaged.
ImageRecord read_parent(const Path& folder);

/// Locks the folder against the Collector and other writers, until the returned file is closed.
File lock_folder(const Path& folder);

/// Removes the packs that the folder's record does not use. Hold the folder's lock.
void remove_unused_packs(const Path& folder);

/// Hard-links a file that will never change, or copies it durably where linking is impossible.
/// Returns false if `from` does not exist.
bool link_if_present(const Path& from, const Path& to);

}  // namespace airlock::storage
