#include "guest/agent/pipes.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {

void Pipes::require_room() const {
  if (pipes_.size() < protocol::pipes_max) return;
  throw Refused("exhausted", "the sandbox has " + std::to_string(protocol::pipes_max) +
                                 " file calls and connections open already");
}

void Pipes::add(StreamId stream, Descriptor socket, std::unique_ptr<ToolProcess> tool) {
  pipes_.erase(stream);
  Entry& pipe = pipes_[stream];
  pipe.socket = std::move(socket);
  pipe.tool = std::move(tool);
  const auto stir = [&pipe] { pipe.stirred = true; };
  if (pipe.tool) pipe.tool->on_news(stir);
  pipe.watch.emplace(loop_, pipe.socket, EPOLLIN | EPOLLOUT | EPOLLET, stir);
}

void Pipes::on_data(StreamId stream, std::string_view bytes) {
  const auto found = pipes_.find(stream);
  if (found == pipes_.end()) return;
  Entry& pipe = found->second;
  if (pipe.to_guest.size() + bytes.size() > protocol::pipe_window_bytes) {
    throw protocol::Violation("a pipe went past its credit");
  }
  if (bytes.empty()) pipe.host_finished = true;
  pipe.to_guest += bytes;
  pipe.stirred = true;
}

void Pipes::credit(StreamId stream, std::uint64_t offset) {
  const auto found = pipes_.find(stream);
  if (found == pipes_.end()) return;
  found->second.credited = std::min(offset, found->second.sent);
  found->second.stirred = true;
}

bool Pipes::advance() {
  bool moved = false;
  // In turns, so that a flood on one pipe leaves the others their share of the link.
  for (std::size_t left = pipes_.size(); left > 0 && link_.wants_data(); --left) {
    auto next = pipes_.upper_bound(last_served_);
    if (next == pipes_.end()) next = pipes_.begin();
    auto& [stream, pipe] = *next;
    last_served_ = stream;
    if (!pipe.stirred) continue;
    const bool delivered = deliver(stream, pipe);
    pipe.stirred = collect(stream, pipe) || delivered;
    moved = moved || pipe.stirred;
    if (conclude(stream, pipe)) pipes_.erase(next);
  }
  return moved;
}

bool Pipes::deliver(StreamId stream, Entry& pipe) {
  std::size_t count = 0;
  if (!pipe.to_guest.empty()) {
    const ssize_t sent =
        send(pipe.socket.number(), pipe.to_guest.data(), pipe.to_guest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return false;
    // What a reader that has gone would have got is dropped, and its answer is still passed on.
    count = sent < 0 ? pipe.to_guest.size() : sent;
    pipe.to_guest.erase(0, count);
    if (pipe.to_guest.empty()) pipe.to_guest = std::string();
    link_.send_credit(stream, pipe.delivered += count);
  }
  if (pipe.host_finished && pipe.to_guest.empty() && !std::exchange(pipe.input_closed, true)) {
    shutdown(pipe.socket.number(), SHUT_WR);
  }
  return count > 0;
}

bool Pipes::collect(StreamId stream, Entry& pipe) {
  if (!pipe.opened && (!pipe.tool || pipe.tool->notice())) {
    link_.send_notice(stream, pipe.tool ? *pipe.tool->notice() : nlohmann::json::object());
    pipe.opened = true;
  }
  static std::array<char, protocol::payload_bytes_max_to_host> block;
  const std::size_t room = protocol::pipe_window_bytes - (pipe.sent - pipe.credited);
  if (pipe.output_ended || room == 0) return false;
  const ssize_t count = recv(pipe.socket.number(), block.data(), std::min(room, block.size()), 0);
  if (count < 0 && errno == EAGAIN) return false;
  if (count < 0 && !pipe.tool) pipe.failure = {"conflict", std::strerror(errno)};
  pipe.output_ended = count <= 0;
  // A tool's bytes end with its result, so that a late failure is never taken for a whole answer.
  if (count > 0 || (count == 0 && !pipe.tool)) {
    link_.send_bytes(stream, {block.data(), static_cast<std::size_t>(count)});
    pipe.sent += count;
  }
  return true;
}

bool Pipes::conclude(StreamId stream, Entry& pipe) {
  if (!pipe.output_ended) return false;
  if (pipe.tool) {
    if (!pipe.tool->result()) return false;
    link_.send_result(stream, *pipe.tool->result());
  } else if (pipe.failure) {
    link_.refuse(stream, *pipe.failure);
  } else {
    if (!pipe.input_closed) return false;
    link_.succeed(stream);
  }
  return true;
}

}  // namespace airlock::guest
