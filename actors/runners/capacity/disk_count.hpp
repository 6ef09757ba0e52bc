#pragma once

#include <map>
#include <set>

#include "base/usage.hpp"
#include "events/log/data_directory.hpp"
#include "projections/views.hpp"

/// Measures what the data directory holds. Every call waits for the disk.
namespace airlock {

using DiskCount = std::map<std::string, TenantDiskUse>;

/// What the catalog, which only the I/O thread may read, knows about the owners of files.
struct TemplateOwnership {
  std::map<std::string, std::set<Path>> files;        ///< By tenant.
  std::set<Path> stock_layers;                        ///< They are nobody's.
  std::map<std::string, std::string> base_snapshots;  ///< The tenant of each, by its key.
};

/// Counts each tenant's use. A hard-linked file counts once, and a stock image's not at all.
DiskCount count_disk_use(const DataDirectory& data, const Views& views,
                         const TemplateOwnership& owners);

/// The bytes allocated to a file, or to all files in a folder. Zero if it does not exist.
std::int64_t allocated_bytes(const Path& path);

/// Gives a snapshot whose bytes were not recorded those of its files as they are now.
void fill_in_bytes(const DataDirectory& data, Snapshot& snapshot);

/// The memory and disk of each base snapshot whose key is among `keys`, by that key.
std::map<std::string, std::int64_t> base_snapshot_bytes(const DataDirectory& data,
                                                        const std::set<std::string>& keys);

}  // namespace airlock
