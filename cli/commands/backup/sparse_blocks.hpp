#pragma once

#include <functional>

#include "cli/commands/backup/manifest.hpp"
#include "cli/terminal/stop_signal.hpp"

/// Reads and writes files so that holes take neither time nor space.
namespace airlock::cli {

using BytesVisitor = std::function<void(std::uint64_t offset, std::string_view bytes)>;

/// Visits the blocks of a backup's size that are not all zeroes. Throws Stopped.
void for_each_data_block(const File& file, const StopSignal& stop, const BytesVisitor& visit);

/// Visits the 4 KiB pages that are not all zeroes.
void for_each_data_page(std::string_view block, const BytesVisitor& visit);

/// How many bytes those pages have.
std::uint64_t data_bytes_in(std::string_view block);

/// Writes those pages alone, so the file must have its size and a hole there.
void write_data_pages(const File& file, std::uint64_t offset, std::string_view block);

/// Unlike make_folder(), it leaves the syncing to one call of sync_filesystem_of() at the end.
void make_private_folders(const Path& path);

/// Throws if a write to the filesystem has failed since `file` was opened.
void sync_filesystem_of(const File& file);

}  // namespace airlock::cli
