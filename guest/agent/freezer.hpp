#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "guest/agent/link.hpp"
#include "guest/agent/process_freezer.hpp"
#include "guest/agent/worker.hpp"
#include "guest/agent/write_tracker.hpp"

namespace airlock::guest {

/// Answers the requests that hold a guest still for the host: freeze, DiskWrites, FreeBlocks and
/// ThawDisk. One Worker freezes and thaws the filesystem, so a thaw never overtakes a slow freeze.
class Freezer {
 public:
  Freezer(EventLoop& loop, Link& link, const Descriptor& disk);

  void freeze(StreamId stream);
  /// Like freeze(), but waits for nothing and does not sync.
  void stop_processes();
  void list_writes(StreamId stream, const protocol::DiskWrites& request);
  void list_free(StreamId stream, const protocol::FreeBlocks& request);
  void thaw_disk(StreamId stream, const protocol::ThawDisk& request);
  /// Thaws the processes at once, and starts to thaw the filesystem.
  void thaw_all();

  /// Whether the filesystem is frozen, or is being frozen or thawed.
  bool holds_disk() const { return disk_jobs_ > 0 || is_disk_frozen_; }
  bool holds_anything() const { return holds_processes_ || holds_disk(); }
  bool has_frozen_a_process() const { return processes_.holds_any(); }

  /// Carries on with a pending freeze. Returns when it must be called again at the latest.
  Clock::time_point advance();
  void cancel(StreamId stream);
  void drop_streams() { waiting_.clear(); }

 private:
  /// Names a request. Stream numbers will not do, since the next link uses them again.
  using Ticket = std::uint64_t;

  Ticket admit(StreamId stream);
  void answer(Ticket ticket, const std::function<nlohmann::json()>& make);
  void begin_disk_thaw();

  Link& link_;
  const Descriptor& disk_;
  ProcessFreezer processes_;
  WriteTracker writes_;
  Worker worker_;
  std::map<Ticket, StreamId> waiting_;
  Ticket tickets_made_ = 0;
  std::vector<Ticket> freezes_;  ///< Freeze requests that wait for processes to stop.
  Clock::time_point freeze_deadline_;
  bool holds_processes_ = false;
  std::size_t disk_jobs_ = 0;
  std::uint64_t disk_thaws_ = 0;
  std::atomic<bool> is_disk_frozen_ = false;  ///< Set by the worker.
};

}  // namespace airlock::guest
