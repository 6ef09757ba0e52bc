#pragma once

#include <map>
#include <memory>

#include "guest/agent/link.hpp"
#include "guest/agent/tool_process.hpp"

namespace airlock::guest {

/// Carries bytes between streams of the link and sockets in the guest, with credit both ways.
/// A pipe ends with its link.
class Pipes {
 public:
  Pipes(EventLoop& loop, Link& link) : loop_(loop), link_(link) {}

  /// Throws Refused if there are too many. Call it before making what add() will take.
  void require_room() const;
  /// `socket` must not block. With no tool, the pipe counts as open at once.
  void add(StreamId stream, Descriptor socket, std::unique_ptr<ToolProcess> tool = nullptr);

  /// These ignore a stream that is no pipe. Data may throw protocol::Violation.
  void on_data(StreamId stream, std::string_view bytes);
  void credit(StreamId stream, std::uint64_t offset);
  void cancel(StreamId stream) { pipes_.erase(stream); }
  void drop_streams() { pipes_.clear(); }

  /// Moves what can be moved. Returns whether anything was, in which case there may be more.
  bool advance();

 private:
  struct Entry {
    Descriptor socket;
    std::optional<Watch> watch;
    // Last, so that a tool that is dropped is killed before it can take the cut for an end.
    std::unique_ptr<ToolProcess> tool;
    bool stirred = true;  ///< Something has changed since it last had nothing to do.
    bool opened = false;

    std::string to_guest;
    std::uint64_t delivered = 0;
    bool host_finished = false;
    bool input_closed = false;

    std::uint64_t sent = 0;
    std::uint64_t credited = 0;
    bool output_ended = false;
    std::optional<protocol::Refusal> failure;
  };

  bool deliver(StreamId stream, Entry& pipe);
  bool collect(StreamId stream, Entry& pipe);
  /// Sends the result, if it is due.
  bool conclude(StreamId stream, Entry& pipe);

  EventLoop& loop_;
  Link& link_;
  std::map<StreamId, Entry> pipes_;
  StreamId last_served_ = 0;
};

}  // namespace airlock::guest
