#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "guest/agent/transport.hpp"
#include "guest/protocol/framing.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock::guest {

using StreamId = std::uint32_t;

/// The agent's end of the guest link: frames in, and a bounded queue of frames out.
class Link {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// A new link began, so all streams are gone.
    virtual void on_opening() = 0;
    /// May throw protocol::Violation, which is reported on the console.
    virtual void on_frame(const protocol::Frame& frame) = 0;
  };

  explicit Link(Transport& transport) : transport_(transport) {}

  /// Reads once, and delivers the frames. Returns whether there was input, so there may be more.
  /// Reads nothing while many answers are unsent, so a host that does not read cannot pile them up.
  bool receive(Listener& listener);
  /// Sends as much of the queue as the transport takes. Returns whether it sent anything.
  bool flush();

  /// Whether the queue has room for bulk data. Queue none otherwise, or answers would wait.
  bool wants_data() const;
  void send_data(StreamId stream, protocol::Channel channel, std::string_view bytes);
  void send_bytes(StreamId stream, std::string_view bytes);
  void send_credit(StreamId stream, std::uint64_t offset);
  void send_result(StreamId stream, const nlohmann::json& result);
  void send_notice(StreamId stream, const nlohmann::json& notice);
  void succeed(StreamId stream, const nlohmann::json& value = nlohmann::json::object());
  void succeed_with_text(StreamId stream, std::string_view json);
  void refuse(StreamId stream, protocol::Refusal refusal);
  /// Answers the request protocol::hold_op, and queues all later frames until the link is resumed.
  void hold(StreamId stream);

 private:
  void send_json(protocol::FrameType type, StreamId stream, const nlohmann::json& message);
  void queue(std::string_view start, std::string_view rest);
  bool is_congested() const;
  void take_opening(std::string marker, Listener& listener);
  bool deliver_frames(Listener& listener);

  Transport& transport_;
  protocol::AgentDecoder decoder_;
  std::vector<char> received_ = std::vector<char>(64 * 1024);
  std::string unsent_;
  std::string marker_;
  std::optional<std::size_t> sendable_bytes_;  ///< Of `unsent_`. Set while the link is held.
};

}  // namespace airlock::guest
