#pragma once

#include "storage/block_map.hpp"
#include "storage/page_table.hpp"

/// Converts between a PageTable, stored in the packs of `folder`, and the flat file that a VMM
/// uses. Calls wait for the disk, and throw damaged_store() if a page that they need is bad.
namespace airlock::storage {

/// Returns the pages in which `file` differs from `table`. It compares bytes, not checksums, and
/// skips only the pages that `blocks`, the file's BlockMap, shows to be shared with a pack.
PageRanges differing_pages(const File& file, const Path& folder, const PageTable& table,
                           const BlockMap& blocks = {});

/// Writes the table's pages in `ranges` into `file`, without syncing it. With `checks_free_space`
/// it throws rather than fill the host's disk.
void restore_pages(const File& file, const Path& folder, const PageTable& table,
                   const PageRanges& ranges, bool checks_free_space = true);

/// Creates the flat file `to` with the whole content of `table`. The file is not synced.
File restore_file(const Path& to, const Path& folder, const PageTable& table);

/// Verifies the checksums of the pages in `ranges`, and returns those that are not zeroes.
PageRanges check_pages(const Path& folder, const PageTable& table, const PageRanges& ranges);

/// The changed pages of a disk or a memory, ready to be stored.
struct Changes {
  File draft;  ///< A full-size sparse file with each changed page at its own offset.
  PageRanges ranges;
  bool is_whole = false;  ///< The draft holds the unchanged pages too.
};

/// Copies the pages in `ranges` from `file` into a new unnamed file in `folder`.
Changes copy_changes(const File& file, PageRanges ranges, const Path& folder);

}  // namespace airlock::storage
