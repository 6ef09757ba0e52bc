#pragma once

#include <memory>

#include "guest/agent/link.hpp"
#include "guest/agent/tool_process.hpp"
#include "guest/protocol/calls.hpp"

namespace airlock::guest {

/// The agent's end of one pipe: relays between a stream and a socket in the guest, with credit both
/// ways. The pipe of a protocol::Call can move to a new stream, losing or repeating no byte.
class PipeEnd {
 public:
  /// `socket` must not block. With no tool, the pipe counts as open at once. `on_change` gets the
  /// result of a tool with a `once` that has changed something.
  PipeEnd(EventLoop& loop, Link& link, Descriptor socket, std::unique_ptr<ToolProcess> tool,
          protocol::Call call, std::function<void(const nlohmann::json&)> on_change);
  PipeEnd(const PipeEnd&) = delete;
  PipeEnd& operator=(const PipeEnd&) = delete;

  const protocol::Call& call() const { return call_; }
  bool has_result() const { return tool_ && tool_->result(); }
  /// Whether ending the tool now could lose the result of a change that must be made once.
  bool must_finish() const { return !call_.once.empty() && input_closed_ && !has_result(); }
  /// Clears the call's id, so that the host can no longer resume this pipe.
  void detach_from_call() { call_.call.clear(); }

  /// Moves to `stream`, at the offsets of `call`. Throws Refused if those bytes are gone.
  void resume(StreamId stream, const protocol::Call& call);

  /// Takes bytes from the host. Throws protocol::Violation if they exceed its credit.
  void on_data(StreamId stream, std::string_view bytes);
  void credit(std::uint64_t offset);

  /// Whether something has changed since it last had nothing to do.
  bool has_pending_work() const { return has_pending_work_; }
  /// Relays bytes both ways without blocking. Returns whether it made progress.
  bool advance(StreamId stream);
  /// Sends the result if the pipe has finished, and returns whether it did.
  bool send_result_if_done(StreamId stream);

 private:
  bool deliver(StreamId stream);
  bool collect(StreamId stream);
  void send_credit(StreamId stream);

  Link& link_;
  protocol::Call call_;  // Its offsets are those at which the stream began.
  Descriptor socket_;
  std::optional<Watch> watch_;
  // Declared after the socket, so that the tool is signalled before the socket closes, and cannot
  // mistake the close for the end of its input.
  std::unique_ptr<ToolProcess> tool_;
  bool has_pending_work_ = true;
  bool opened_ = false;

  std::string to_guest_;
  std::uint64_t delivered_ = 0;
  std::uint64_t repeated_ = 0;  // How many of the stream's next bytes have been delivered already.
  bool host_finished_ = false;
  bool input_closed_ = false;

  std::uint64_t sent_ = 0;
  std::uint64_t credited_ = 0;
  std::string uncredited_;  // Sent output, kept to resend after a cut. Only for a call.
  bool output_ended_ = false;
  std::optional<protocol::Refusal> failure_;
};

}  // namespace airlock::guest
