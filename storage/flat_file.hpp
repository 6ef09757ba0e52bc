#pragma once

#include "storage/block_map.hpp"
#include "storage/page_table.hpp"

/// Between a table in the packs of `folder`, and the flat file that a VMM uses. Calls wait for the
/// disk, and throw damaged_store() for a page that they need and cannot have.
namespace airlock::storage {

/// Where the file does not have the table's bytes. It trusts no checksum, and so reads all of both,
/// but for the pages that `blocks`, which is of the file, shows to be shared with a pack.
PageRanges differing_pages(const File& file, const Path& folder, const PageTable& table,
                           const BlockMap& blocks = {});

/// Gives those pages of the file the table's bytes. The file is not synced. Unless it
/// `spares_room`, it may use up the host's disk.
void restore_pages(const File& file, const Path& folder, const PageTable& table,
                   const PageRanges& ranges, bool spares_room = true);

/// Makes the new file `to`, with all of the table's bytes. It is not synced.
File restore_file(const Path& to, const Path& folder, const PageTable& table);

/// Reads and checks those pages, and returns the ones that are not zeroes.
PageRanges check_pages(const Path& folder, const PageTable& table, const PageRanges& ranges);

/// What has changed in a disk or a memory.
struct Changes {
  File draft;  ///< As long as the whole, with each changed page in its place. Holes are zeroes.
  PageRanges ranges;
  bool is_whole = false;  ///< The draft has all other pages too.
};

/// Copies those pages into a draft in `folder`.
Changes copy_changes(const File& file, PageRanges ranges, const Path& folder);

}  // namespace airlock::storage
