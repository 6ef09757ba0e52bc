#pragma once

#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "guest/protocol/framing.hpp"
#include "vmm-adapter/link/guest_link.hpp"

namespace airlock::testing {

/// The far end of a guest link, on a thread of its own. It answers a call with the call's fields.
/// A pipe sends its request's `greeting` and then echoes, or with `half_closes` only counts.
class EchoAgent {
 public:
  EchoAgent() : ends_(socket_pair(SOCK_STREAM)), thread_([this] { serve(); }) {}
  EchoAgent(const EchoAgent&) = delete;
  EchoAgent& operator=(const EchoAgent&) = delete;
  ~EchoAgent() {
    hang_up();
    thread_.join();
  }

  Task<std::shared_ptr<Guest>> link() {
    UnixSocket socket(co_await asio::this_coro::executor, UnixSocket::protocol_type(),
                      dup(ends_.first.get()));
    ends_.first = Descriptor();
    co_return co_await open_guest_link(std::move(socket), {});
  }

  void hang_up() { shutdown(ends_.second.get(), SHUT_RDWR); }

  std::atomic<std::size_t> counted_bytes = 0;  ///< Of half-closed pipes that the host has finished.
  std::atomic<int> cancelled_pipes = 0;

 private:
  using FrameType = protocol::FrameType;

  struct Pipe {
    std::string unsent;
    bool half_closes = false;
    bool has_input_ended = false;
    bool has_output_ended = false;
    std::uint64_t received = 0;
    std::uint64_t sent = 0;
    std::uint64_t credited = 0;
  };

  void serve() {
    protocol::AgentDecoder decoder;
    std::string bytes(protocol::payload_bytes_max_to_host, 0);
    for (ssize_t count = 0; (count = read(ends_.second.get(), bytes.data(), bytes.size())) > 0;) {
      if (const auto marker = decoder.feed({bytes.data(), static_cast<std::size_t>(count)})) {
        send_bytes(*marker);
      }
      while (const std::optional<protocol::Frame> frame = decoder.next()) take(*frame);
    }
  }

  void send_bytes(const std::string& bytes) const {
    ::send(ends_.second.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  void send(FrameType type, std::uint32_t stream, std::string payload) const {
    send_bytes(protocol::encode_to_host({type, stream, std::move(payload)}));
  }

  void take(const protocol::Frame& frame) {
    if (frame.type == FrameType::request) return take_request(frame);
    const auto found = pipes_.find(frame.stream);
    if (found == pipes_.end()) return;
    Pipe& pipe = found->second;
    if (frame.type == FrameType::cancel) {
      ++cancelled_pipes;
      pipes_.erase(found);
      return;
    }
    if (frame.type == FrameType::credit) {
      pipe.credited = protocol::decode_offset(frame.payload);
    } else {
      pipe.has_input_ended = frame.payload.empty();
      pipe.received += frame.payload.size();
      if (!pipe.half_closes) pipe.unsent += frame.payload;
      if (pipe.half_closes && pipe.has_input_ended) counted_bytes += pipe.received;
    }
    advance(frame.stream, pipe);
  }

  void take_request(const protocol::Frame& frame) {
    Json request = Json::parse(frame.payload.substr(0, frame.payload.find('\n')));
    if (request["op"] == "garble") return send_bytes(std::string(32, '\xff'));
    if (request["op"] != "pipe") {
      request["version"] = protocol::version_newest;
      return send(FrameType::result, frame.stream, to_text({{"ok", request}}));
    }
    send(FrameType::notice, frame.stream, "{}");
    Pipe& pipe = pipes_[frame.stream];
    pipe = {request.value("greeting", ""), request.value("half_closes", false)};
    advance(frame.stream, pipe);
  }

  void advance(std::uint32_t stream, Pipe& pipe) const {
    for (;;) {
      const std::size_t count =
          std::min({pipe.unsent.size(), protocol::payload_bytes_max_to_host,
                    protocol::pipe_window_bytes - (pipe.sent - pipe.credited)});
      if (count == 0) break;
      send(FrameType::data, stream, pipe.unsent.substr(0, count));
      pipe.unsent.erase(0, count);
      pipe.sent += count;
    }
    if (!pipe.unsent.empty()) return;
    send(FrameType::credit, stream, protocol::encode_offset(pipe.received));
    if ((pipe.half_closes || pipe.has_input_ended) && !std::exchange(pipe.has_output_ended, true)) {
      send(FrameType::data, stream, {});
    }
  }

  std::pair<Descriptor, Descriptor> ends_;
  std::map<std::uint32_t, Pipe> pipes_;
  std::thread thread_;
};

/// Writes `bytes` and finishes, while it reads to the end. Returns what it has read.
inline Task<std::string> converse_over(ByteStream& stream, std::string bytes) {
  std::string answer;
  const auto speak = [&]() -> Task<void> {
    co_await stream.write(std::move(bytes));
    co_await stream.finish();
  };
  const auto listen = [&]() -> Task<void> {
    for (std::string part; !(part = co_await stream.read()).empty();) answer += part;
  };
  co_await both(speak(), listen());
  co_return answer;
}

}  // namespace airlock::testing
