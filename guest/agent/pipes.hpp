#pragma once

#include <list>
#include <map>
#include <memory>

#include "guest/agent/change_results.hpp"
#include "guest/agent/pipe_end.hpp"

namespace airlock::guest {

/// All pipes, which share the link. A pipe ends with its link, unless it belongs to a call: that
/// one waits for its next stream until the host ends the call.
class Pipes {
 public:
  Pipes(EventLoop& loop, Link& link) : loop_(loop), link_(link) {}

  /// Serves `stream` from a call that has begun already, or with the result of its change.
  /// False if it is yet to begin. Throws Refused.
  bool resume(StreamId stream, const protocol::Call& call);
  /// Throws Refused if there are too many. Call it before making what add() will take.
  void require_room() const;
  /// `socket` must not block. With no tool, the pipe counts as open at once.
  void add(StreamId stream, Descriptor socket, std::unique_ptr<ToolProcess> tool = nullptr,
           const protocol::Call& call = {});

  /// These ignore a stream that is no pipe. Data may throw protocol::Violation.
  void on_data(StreamId stream, std::string_view bytes);
  void credit(StreamId stream, std::uint64_t offset);
  void cancel(StreamId stream);
  void drop_streams();

  void end_call(const protocol::EndCall& request);
  /// Ends all that have no stream.
  void end_calls();

  /// Moves what can be moved. Returns whether anything was, in which case there may be more.
  bool advance();

 private:
  void drop_disowned();

  EventLoop& loop_;
  Link& link_;
  ChangeResults changes_;
  std::map<StreamId, std::unique_ptr<PipeEnd>> pipes_;
  std::list<std::unique_ptr<PipeEnd>> without_stream_;
  StreamId last_served_ = 0;
};

}  // namespace airlock::guest
