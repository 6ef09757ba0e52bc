#pragma once

#include <chrono>
#include <span>

#include "base/files.hpp"
#include "storage/page_ranges.hpp"

/// Flat files of pages: disks, memories, and drafts of their changes. Calls wait for the disk.
namespace airlock::storage {

/// Makes a draft: a temporary file with no name, on the filesystem of `folder`.
File make_draft(const Path& folder);

/// Throws `capacity_unavailable` if `bytes` more would leave too little free disk for guests.
void require_room(const File& beside, std::uint64_t bytes);

/// The parts of `within` that are not holes. They may hold zeroes too.
PageRanges data_ranges(const File& file, PageRange within);
PageRanges data_ranges(const File& file);

/// Reads the pages into `buffer`, and returns a view of it. Throws if the file ends too soon.
std::string_view read_pages(const File& file, PageRange range, std::string& buffer);

bool is_zero(std::string_view page);

/// Makes a hole, or writes zeroes where the filesystem has none.
void zero_pages(const File& file, PageRange range);

/// Reserves blocks for the pages, so that writing them later finds room. Changes no content.
void allocate_pages(const File& file, PageRange range);

/// Both share blocks instead of copying them, and return false if the filesystem cannot.
bool reflink_file(const File& from, const File& to);
bool reflink_pages(const File& from, PageRange range, const File& to, std::uint64_t first_there);
/// Shorter runs are copied, since every extent slows later reflinks down.
inline constexpr std::uint64_t reflinked_pages_min = 8;

/// Whether this filesystem reports as data exactly the pages of a sparse file that were written.
bool shows_written_pages(const Path& folder);

using ChangeTime = std::chrono::nanoseconds;

ChangeTime change_time(const File& file);

/// Like change_time(), but waits for the clock to tick, so that any later write changes the time.
/// Returns nullopt if the filesystem's clock is too coarse for that.
std::optional<ChangeTime> settled_change_time(const File& file);

}  // namespace airlock::storage
