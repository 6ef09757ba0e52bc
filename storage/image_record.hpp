#pragma once

#include <set>

#include "events/machine.hpp"
#include "storage/page_table.hpp"

/// The record of what a folder has stored. Calls wait for the disk.
namespace airlock::storage {

/// The record's name while the folder's guest has not run since, and after it has.
inline constexpr const char* image_file = "image.json";
inline constexpr const char* parent_file = "parent.json";

/// Earlier ones are of images that lie in whole files.
inline constexpr int image_version = 3;

/// What a guest has reported of its disk.
struct DiskReport {
  /// Where the flat disk may differ from the stored one. Empty if that could be anywhere.
  std::optional<PageRanges> written;
  std::string next_epoch;  ///< Empty if the guest was not asked.
};

struct ImageRecord {
  PageTable memory;  ///< It has no pages if they are part of the VMM's state.
  PageTable disk;    ///< A flat disk in the folder counts for more.
  std::uint64_t state_checksum = 0;
  std::string disk_epoch;  ///< `disk` has all that the guest wrote before this began.
  DiskReport disk_report;  ///< It holds until the guest runs.
  /// The digest of the flat memory that the guest mapped, which is a good start for the next.
  std::uint64_t mapped_memory = 0;
  PageRanges hot_pages;  ///< Of the memory. The guest is likely to need them first.

  std::set<PackId> template_packs;  ///< Many sandboxes have these, so they are never rewritten.
  std::set<PackId> own_packs;       ///< Written since the checkpoint or fork before.
  bool is_captured = false;         ///< A checkpoint or a fork has accounted for `own_packs`.

  /// How often the tables name each pack.
  [[nodiscard]] std::map<PackId, std::int64_t> pointers() const;
};

/// Gives the folder an image, durably. Its packs, its state and the flat disk must be synced.
void write_image(const Path& folder, const ImageRecord& record);
/// It is not synced.
void write_parent(const Path& folder, const ImageRecord& record);

/// Empty if there is no such file, or if it is of an earlier version. Throws if it is of a later
/// one, and damaged_store() if it is damaged.
std::optional<ImageRecord> read_record(const Path& file);

/// What the folder's next image builds on. It has no pages if nothing sound is there.
ImageRecord read_parent(const Path& folder);

/// Keeps the collector, and other writers, out of the folder until it is closed.
File lock_folder(const Path& folder);

/// With the folder's lock, removes the packs that its records do not name.
void remove_unused_packs(const Path& folder);

/// Hard-links a file that will never change, or copies it durably where that is impossible.
/// False if there is no such file.
bool link_if_present(const Path& from, const Path& to);

}  // namespace airlock::storage
