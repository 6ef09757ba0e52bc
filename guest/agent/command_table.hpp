#pragma once

#include <list>
#include <string>

#include "guest/agent/command.hpp"
#include "guest/protocol/interaction.hpp"

namespace airlock::guest {

/// The table of all commands. It finds the one that a request or a dead child concerns, and shares
/// the link among them. Methods that take a request throw Refused.
class CommandTable {
 public:
  /// Blocks SIGCHLD. Make other threads afterwards, so that they inherit that.
  CommandTable(EventLoop& loop, Link& link, Cgroups& cgroups, Recorder& recorder);

  void run(StreamId stream, const protocol::Run& request);
  void input(StreamId stream, const protocol::Input& request, std::string_view bytes);
  std::uint64_t input_length(const protocol::InputLength& request);
  void resize(const protocol::Resize& request);
  void signal(const protocol::Signal& request);
  void forget(const protocol::Forget& request);
  void credit(StreamId stream, std::uint64_t offset);
  void cancel(StreamId stream);
  void drop_streams();
  void begin_incarnation();
  protocol::Processes list() const;

  /// Call on every turn of the loop. Returns when it must be called again at the latest.
  Clock::time_point advance();
  /// Queues a frame from each command in turn, while the link wants more.
  void send_frames();

 private:
  struct Entry {
    Entry(CommandContext& context, const protocol::Run& request)
        : process(request.process), command(context, request) {}
    std::string process;
    Command command;
  };
  Command* find(const std::string& process);
  Command& require(const std::string& process);
  Command& start(const protocol::Run& request);
  void reap_children();
  void return_spare_memory();

  CommandContext context_;
  std::list<Entry> entries_;  // In round-robin order for sending frames.
  Descriptor child_signals_;
  Watch child_watch_;
  bool was_flooded_ = false;
};

}  // namespace airlock::guest
