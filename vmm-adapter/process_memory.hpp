#pragma once

#include <functional>

#include "base/files.hpp"
#include "storage/page_ranges.hpp"

/// Looks at a guest's RAM in its VMM's process, through /proc. Calls may block, and throw if the
/// server may not look into that process.
namespace airlock {

/// A part of a flat memory file that a process maps privately.
struct RamMapping {
  storage::PageRange pages;
  std::uint64_t address = 0;  ///< The address that the file's page 0 would have.
};

/// Returns the process's private, writable mappings of `file`, ordered by offset.
std::vector<RamMapping> mappings_of(int pid, const Path& file);

/// An entry of /proc/PID/pagemap.
struct PageState {
  std::uint64_t bits;

  [[nodiscard]] bool is_present() const { return (bits >> 63 & 1) != 0; }
  /// Also true if the kernel has left a marker in the page's place.
  [[nodiscard]] bool is_swapped() const { return (bits >> 62 & 1) != 0; }
  /// Whether the process has a private copy of the page, and no longer shares the file's.
  [[nodiscard]] bool is_own() const {
    return is_swapped() || (is_present() && (bits >> 61 & 1) == 0);
  }
  [[nodiscard]] bool is_write_protected() const { return (bits >> 57 & 1) != 0; }
};

/// The pages of `part` for which `is_wanted` holds.
storage::PageRanges find_pages(int pid, const RamMapping& part,
                               const std::function<bool(std::uint64_t page, PageState)>& is_wanted);

}  // namespace airlock
