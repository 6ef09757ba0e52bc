#pragma once

#include <memory>

#include "guest/agent/link.hpp"
#include "guest/agent/tool_process.hpp"
#include "guest/protocol/calls.hpp"

namespace airlock::guest {

/// The agent's end of one pipe: a socket in the guest, with credit both ways. That of a call can
/// move to another stream, and loses or repeats no byte.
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
  /// Nobody will ask for it by its call again.
  void disown() { call_.call.clear(); }

  /// Goes on from the offsets of `call`. Throws Refused if it does not have those bytes.
  void resume(StreamId stream, const protocol::Call& call);

  /// Throws protocol::Violation.
  void on_data(StreamId stream, std::string_view bytes);
  void credit(std::uint64_t offset);

  /// Whether something has changed since it last had nothing to do.
  bool is_stirred() const { return stirred_; }
  /// Moves what can be moved. Returns whether anything was.
  bool advance(StreamId stream);
  /// Sends the result, if it is due.
  bool conclude(StreamId stream);

 private:
  bool deliver(StreamId stream);
  bool collect(StreamId stream);
  void send_credit(StreamId stream);

  Link& link_;
  protocol::Call call_;  // Its offsets are those at which the stream began.
  Descriptor socket_;
  std::optional<Watch> watch_;
  // After the socket, so that a tool that is dropped is killed before it can take the cut for an
  // end.
  std::unique_ptr<ToolProcess> tool_;
  bool stirred_ = true;
  bool opened_ = false;

  std::string to_guest_;
  std::uint64_t delivered_ = 0;
  std::uint64_t repeated_ = 0;  // How many of the stream's next bytes have been delivered already.
  bool host_finished_ = false;
  bool input_closed_ = false;

  std::uint64_t sent_ = 0;
  std::uint64_t credited_ = 0;
  std::string uncredited_;  // Only for a call.
  bool output_ended_ = false;
  std::optional<protocol::Refusal> failure_;
};

}  // namespace airlock::guest
