#pragma once

#include <memory>
#include <optional>

#include "guest/agent/cgroups.hpp"
#include "guest/agent/command_input.hpp"
#include "guest/agent/command_output.hpp"
#include "guest/agent/record/recorder.hpp"
#include "guest/agent/spawn.hpp"
#include "guest/agent/terminal.hpp"

namespace airlock::guest {

/// What all commands share.
struct CommandContext {
  EventLoop& loop;
  Link& link;
  Cgroups& cgroups;
  Recorder& recorder;
  LateOutput late_output;
  Descriptor empty_input;
  MemoryBudget input_budget;
  MemoryBudget output_budget;
  std::size_t late_commands = 0;  ///< Commands that have ended, but whose output is still read.
};

/// The life of one command, from its spawn until the host has no more use for its record.
class Command {
 public:
  /// Starts the process, or throws. A failure to exec comes later, as a refusal to the follower.
  Command(CommandContext& context, const protocol::Run& run);

  /// Makes `stream` the one that gets the output from the request's offset on. Throws Refused.
  void follow(StreamId stream, const protocol::Run& request);
  bool is_followed_by(StreamId stream) const { return follower_ && follower_->stream == stream; }
  /// Drops the output below `offset`, which the host has stored. Requires a follower.
  void credit(std::uint64_t offset);
  void cancel(StreamId stream);
  void drop_streams();

  CommandInput& input() { return input_; }
  void resize(int columns, int rows);
  void signal(const protocol::Signal& request);
  /// Discards the command's output. A process that still runs carries on, under its timeout.
  void forget();

  bool awaits_child(pid_t pid) const { return pid == pid_ && !wait_status_; }
  void on_reaped(int wait_status);

  /// Call on every turn of the loop, and at `deadline()`.
  void advance();
  Clock::time_point deadline() const { return polls_ > 0 && !exit_ ? next_poll_ : deadline_; }
  /// Queues the follower's next frame, if one is due.
  bool send_next();

  /// Whether requests may no longer find it: it was forgotten, or never started.
  bool is_forgotten() const { return forgotten_; }
  pid_t pid() const { return pid_; }
  std::uint64_t oldest_offset() const { return buffer_.credited(); }
  /// A new incarnation's host numbers its signals from 1 again, and its input from 0.
  void begin_incarnation();
  bool has_ended() const { return exit_.has_value(); }

 private:
  struct Follower {
    StreamId stream;
    std::uint64_t sent;
    bool wants_late_output;
    bool knows_pid = false;
  };
  void close_streams();
  void settle_spawn();
  void kill_all();
  void time_out();
  bool awaits_descendants();
  void end();
  void end_late_output();
  void dismiss_follower(protocol::Refusal refusal);

  CommandContext& context_;
  OutputBuffer buffer_;
  CommandOutput output_;
  CommandInput input_;
  std::optional<Terminal> terminal_;
  std::unique_ptr<Cgroup> cgroup_;
  std::unique_ptr<Spawn> spawn_;
  Descriptor spawn_outcome_;  // Open until it is known whether the program started.
  std::optional<Watch> spawn_watch_;
  std::optional<Follower> follower_;
  LateOutput::Writer writer_;
  pid_t pid_ = 0;
  Recorder::SourceId source_ = 0;
  Clock::time_point deadline_ = never;
  // When to check again on descendants that hold the output after the main process has ended.
  Clock::time_point next_poll_ = at_once;
  int polls_ = 0;
  int idle_polls_ = 0;
  std::uint64_t signal_serial_ = 0;
  bool as_envd_;
  bool awaits_output_;  // Whether descendants that hold its output keep it from ending.
  bool keeps_late_output_;
  bool is_late_ = false;  // It has ended, and descendants still hold its output.
  bool killed_all_ = false;
  bool timed_out_ = false;
  bool forgotten_ = false;
  std::optional<int> wait_status_;
  std::optional<protocol::Exit> exit_;
  std::uint64_t exit_offset_ = 0;  // Where the late output begins.
};

}  // namespace airlock::guest
