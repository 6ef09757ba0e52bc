#pragma once

#include "actors/runners/capacity/disk_accounts.hpp"

namespace airlock {

class Runners;
class Guest;

/// Follows what guests write to their disks and print. It pauses those that go on when their
/// tenant's room is gone, and resumes them when there is some again. A volume is made
/// to act as full instead, since nobody could free room on one that is paused.
class DiskWatch {
 public:
  DiskWatch(const Services& services, const Runners& runners, DiskAccounts& accounts)
      : services_(services),
        runners_(runners),
        accounts_(accounts),
        arrival_(services.runtime.io) {}

  /// Runs until the server drains. It sets no timer while there is no VM.
  Task<void> run();

  void observe(const Sandbox& sandbox);
  void observe(const Session& session);

 private:
  struct Writer {
    std::string tenant;
    std::optional<std::int64_t> disk_bytes;
    std::filesystem::file_time_type written_at;
    bool has_written = false;    ///< Whether its disk has changed since the last look.
    std::int64_t unbooked = 0;   ///< Written since the last look.
    std::int64_t overdrawn = 0;  ///< Written since the room was gone, or since its last pause.
    bool keeps_volume = false;
    std::optional<bool> is_full;  ///< What a keeper has been told since it began to run.
  };

  struct Printer {
    std::string sandbox;
    std::int64_t bytes = 0;
  };

  /// Returns the least room that a tenant with a running VM has, in MiB.
  Task<std::int64_t> look();
  Task<HostRoom> measure();
  void note_output(Printer& printer, std::uint64_t length);
  void blame_rewrites(const HostRoom& host);
  void book_writes();
  Task<void> judge(std::string id, DiskRoom room, HostRoom host);
  Task<void> limit_volume(std::string keeper, std::shared_ptr<Guest> guest, bool is_full);

  const Services& services_;
  const Runners& runners_;
  DiskAccounts& accounts_;
  Condition arrival_;
  bool has_arrival_ = false;
  Duration look_time_{};
  std::int64_t free_mib_ = 0;                ///< At the last look.
  std::map<std::string, Writer> writers_;    ///< The sandboxes that are busy.
  std::map<std::string, Printer> printers_;  ///< The sessions that have a process.
  std::set<std::string> over_;               ///< The tenants that had no room at the last look.
};

}  // namespace airlock
