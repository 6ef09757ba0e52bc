#pragma once

#include "events/log/data_directory.hpp"
#include "events/log/event_log.hpp"
#include "events/sandbox.hpp"
#include "service/backup/backup_requests.hpp"

namespace airlock {

/// Makes a copy of a data directory as it is at one position of its log, out of hard links where it
/// can. Call the steps in this order, with retention held off. They wait for the disk.
class Staging {
 public:
  Staging(DataDirectory data, DataDirectory copy, const KeyValueStore& store, const EventLog& log)
      : data_(std::move(data)), copy_(std::move(copy)), store_(store), log_(log) {}

  /// Links the steps that there are so far, since they are too many for the cut.
  void begin();

  /// Takes the log, and links all that a later event could have removed. Nothing may commit
  /// meanwhile. Returns the sandboxes whose disks may still be written to.
  std::vector<Sandbox> cut();

  /// Call it for each sandbox that cut() returned, once any start in progress has finished.
  void settle_disk(const std::string& sandbox) const;

  /// Links the templates' files. The caller must keep layers from being garbage-collected.
  void add_templates() const;

  [[nodiscard]] StagedBackup finish() const;

 private:
  void link_open_output(const std::string& sandbox, const std::string& session);
  void link_finished_output(const std::string& sandbox) const;

  DataDirectory data_;
  DataDirectory copy_;
  const KeyValueStore& store_;
  const EventLog& log_;
  StagedBackup staged_;
  std::vector<std::pair<Path, std::uint64_t>> growing_;  ///< Links, with their sizes at the cut.
};

/// Runs all steps of Staging, for a data directory that the caller has claimed and no server uses.
StagedBackup stage_without_server(const DataDirectory& data, const DataDirectory& copy);

}  // namespace airlock
