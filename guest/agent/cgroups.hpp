#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "guest/agent/access_watch.hpp"
#include "guest/agent/event_loop.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// A cgroup that holds one command at a time, and may be reused for a later one.
class Cgroup {
 public:
  Cgroup(EventLoop& loop, std::string path);

  const Descriptor& folder() const { return folder_; }
  const std::string& path() const { return path_; }
  void kill();
  bool saw_out_of_memory_kill() const;
  /// Has add_usage_to() leave out what earlier commands have used.
  void restart_usage();
  void add_usage_to(protocol::Exit& exit) const;
  /// Whether files and caches that earlier commands left count for little against its limit.
  bool holds_little_memory() const;
  /// Whether a thread runs, waits for the disk, or is frozen and so cannot tell.
  bool is_busy() const;
  /// Whether no process is left. After a false, the event loop wakes when that changes.
  bool is_empty();
  /// Removes the cgroup, which must be empty.
  void remove();

 private:
  EventLoop& loop_;
  std::string path_;
  Descriptor folder_;
  Descriptor memory_events_;
  Descriptor memory_use_;
  Descriptor memory_peak_;  ///< Writing to it starts a new peak, for this descriptor alone.
  Descriptor cpu_use_;
  std::uint64_t earlier_cpu_microseconds_ = 0;
  std::uint64_t earlier_memory_bytes_ = 0;
  Descriptor events_;
  std::optional<Watch> events_watch_;
  bool populated_ = true;
};

/// Hands out cgroups under limits that leave memory, pids and processor time for the agent,
/// and let no single command keep the next one from running.
class Cgroups {
 public:
  explicit Cgroups(EventLoop& loop);

  std::unique_ptr<Cgroup> take();
  /// Takes a cgroup back. Once its last process has gone, it is removed or kept for reuse.
  void retire(std::unique_ptr<Cgroup> cgroup);
  /// Does the slow work of making and removing cgroups. Call it when no answer is waiting.
  void tidy();

 private:
  std::unique_ptr<Cgroup> make();
  bool is_reusable(const Cgroup& cgroup) const;

  EventLoop& loop_;
  std::size_t tasks_per_command_max_;
  std::size_t memory_bytes_per_command_max_ = 0;
  std::uint64_t made_ = 0;
  std::string newest_path_;
  AccessWatch newest_watch_;
  std::unique_ptr<Cgroup> spare_;
  bool wants_spare_ = true;
  std::list<std::unique_ptr<Cgroup>> retired_;
};

}  // namespace airlock::guest
