#include "guest/agent/pipe_end.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {

PipeEnd::PipeEnd(EventLoop& loop, Link& link, Descriptor socket, std::unique_ptr<ToolProcess> tool,
                 protocol::Call call, std::function<void(const nlohmann::json&)> on_change)
    : link_(link), call_(std::move(call)), socket_(std::move(socket)), tool_(std::move(tool)) {
  if (tool_) {
    tool_->on_report([this, on_change = std::move(on_change)] {
      has_pending_work_ = true;
      if (!call_.once.empty() && input_closed_ && tool_->may_have_changed()) {
        on_change(*tool_->result());
      }
    });
  }
  watch_.emplace(loop, socket_, EPOLLIN | EPOLLOUT | EPOLLET, [this] { has_pending_work_ = true; });
}

void PipeEnd::resume(StreamId stream, const protocol::Call& call) {
  if (call.input_offset > delivered_ || call.output_offset < credited_ ||
      call.output_offset > sent_) {
    throw Refused("internal", "the call cannot go on from where the host is");
  }
  call_ = call;
  has_pending_work_ = true;
  opened_ = false;
  to_guest_.clear();
  repeated_ = delivered_ - call.input_offset;
  host_finished_ = false;
  credit(0);
  for (std::string_view rest = uncredited_; !rest.empty();) {
    const std::string_view part = rest.substr(0, protocol::payload_bytes_max_to_host);
    link_.send_bytes(stream, part);
    rest.remove_prefix(part.size());
  }
}

void PipeEnd::on_data(StreamId stream, std::string_view bytes) {
  if (to_guest_.size() + bytes.size() > protocol::pipe_window_bytes) {
    throw protocol::Violation("a pipe went past its credit");
  }
  if (bytes.empty()) host_finished_ = true;
  const std::size_t known = std::min<std::uint64_t>(repeated_, bytes.size());
  repeated_ -= known;
  if (known > 0) send_credit(stream);
  to_guest_ += bytes.substr(known);
  has_pending_work_ = true;
}

void PipeEnd::credit(std::uint64_t offset) {
  const std::uint64_t reached = std::clamp(call_.output_offset + offset, credited_, sent_);
  uncredited_.erase(0, reached - credited_);
  credited_ = reached;
  has_pending_work_ = true;
}

void PipeEnd::send_credit(StreamId stream) {
  link_.send_credit(stream, delivered_ - repeated_ - call_.input_offset);
}

bool PipeEnd::advance(StreamId stream) {
  const bool delivered = deliver(stream);
  has_pending_work_ = collect(stream) || delivered;
  return has_pending_work_;
}

bool PipeEnd::deliver(StreamId stream) {
  std::size_t count = 0;
  if (!to_guest_.empty()) {
    const ssize_t sent = send(socket_.number(), to_guest_.data(), to_guest_.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return false;
    // If the reader has gone, its input is dropped, and its answer is still passed on.
    if (sent < 0 && !tool_) failure_ = {"conflict", std::strerror(errno)};
    count = sent < 0 ? to_guest_.size() : sent;
    to_guest_.erase(0, count);
    if (to_guest_.empty()) to_guest_ = std::string();
    delivered_ += count;
    send_credit(stream);
  }
  if (host_finished_ && to_guest_.empty() && !std::exchange(input_closed_, true)) {
    shutdown(socket_.number(), SHUT_WR);
  }
  return count > 0;
}

bool PipeEnd::collect(StreamId stream) {
  if (!opened_ && (!tool_ || tool_->notice())) {
    link_.send_notice(stream, tool_ ? *tool_->notice() : nlohmann::json::object());
    opened_ = true;
  }
  static std::array<char, protocol::payload_bytes_max_to_host> block;
  const std::size_t room = protocol::pipe_window_bytes - (sent_ - credited_);
  if (output_ended_ || room == 0) return false;
  const ssize_t count = recv(socket_.number(), block.data(), std::min(room, block.size()), 0);
  if (count < 0 && errno == EAGAIN) return false;
  if (count < 0 && !tool_) failure_ = {"conflict", std::strerror(errno)};
  output_ended_ = count <= 0;
  // A tool's bytes end with its result, so that a late failure is never taken for a whole answer.
  if (count > 0 || (count == 0 && !tool_)) {
    const std::string_view bytes(block.data(), count);
    if (!call_.call.empty()) uncredited_ += bytes;
    link_.send_bytes(stream, bytes);
    sent_ += count;
  }
  return true;
}

bool PipeEnd::send_result_if_done(StreamId stream) {
  if (!output_ended_) return false;
  if (tool_) {
    if (!has_result()) return false;
    link_.send_result(stream, *tool_->result());
    tool_->end();
  } else if (failure_) {
    link_.refuse(stream, *failure_);
  } else {
    if (!input_closed_) return false;
    link_.succeed(stream);
  }
  return true;
}

}  // namespace airlock::guest
