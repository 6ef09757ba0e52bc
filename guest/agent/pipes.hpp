#pragma once

#include <list>
#include <map>
#include <memory>

#include "guest/agent/change_results.hpp"
#include "guest/agent/pipe_end.hpp"

namespace airlock::guest {

/// The table of all pipes, which share the link. A pipe ends with its link, unless it belongs to a
/// protocol::Call: then it waits for a new stream until the host ends the call.
class Pipes {
 public:
  Pipes(EventLoop& loop, Link& link) : loop_(loop), link_(link) {}

  /// Resumes `call` on `stream`, or answers with the remembered result of its change. Returns false
  /// if the call is new, and must be started. Throws Refused.
  bool resume(StreamId stream, const protocol::Call& call);
  /// Throws Refused if there are too many pipes. Call it before making the arguments of add().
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
  /// Ends all calls whose pipes have no stream.
  void end_calls();

  /// Relays bytes on all pipes. Returns whether it made progress, in which case call it again.
  bool advance();

 private:
  void drop_detached();

  EventLoop& loop_;
  Link& link_;
  ChangeResults changes_;
  std::map<StreamId, std::unique_ptr<PipeEnd>> pipes_;
  std::list<std::unique_ptr<PipeEnd>> without_stream_;
  StreamId last_served_ = 0;
};

}  // namespace airlock::guest
