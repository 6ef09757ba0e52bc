#include "guest/agent/link.hpp"

#include <cstring>

#include "guest/agent/posix.hpp"
#include "guest/protocol/steps.hpp"

namespace airlock::guest {
namespace {

constexpr std::size_t unsent_bytes_for_data_max = 64 * 1024;
constexpr std::size_t unsent_bytes_for_requests_max = 512 * 1024;

// JSON spells a byte in at most six, so this much always fits a frame.
constexpr std::size_t refusal_bytes_max = protocol::payload_bytes_max_to_host / 8;

}  // namespace

bool Link::receive(Listener& listener) {
  const bool caught_up = deliver_frames(listener);
  if (is_congested()) return false;
  const std::size_t count = transport_.receive(received_);
  if (count == 0) return caught_up;
  auto marker = decoder_.feed({received_.data(), count});
  explicit_bzero(received_.data(), count);
  if (marker) take_opening(std::move(*marker), listener);
  deliver_frames(listener);
  return true;
}

void Link::take_opening(std::string marker, Listener& listener) {
  if (sendable_bytes_ && protocol::resumes(marker, marker_)) {
    unsent_.replace(0, *sendable_bytes_, marker);
    sendable_bytes_ = marker.size();
    return;
  }
  sendable_bytes_.reset();
  unsent_ = marker_ = std::move(marker);
  listener.on_opening();
}

void Link::hold(StreamId stream) {
  succeed(stream);
  sendable_bytes_ = unsent_.size();
}

bool Link::deliver_frames(Listener& listener) {
  bool delivered = false;
  while (!is_congested()) {
    try {
      const auto frame = decoder_.next();
      if (!frame) break;
      delivered = true;
      sendable_bytes_.reset();
      listener.on_frame(*frame);
    } catch (const protocol::Violation& violation) {
      report(std::string("the host broke the protocol: ") + violation.what());
    }
  }
  return delivered;
}

bool Link::flush() {
  const auto sendable = std::string_view(unsent_).substr(0, sendable_bytes_.value_or(SIZE_MAX));
  std::size_t sent = 0;
  while (sent < sendable.size()) {
    const std::size_t count = transport_.send(sendable.substr(sent));
    if (count == 0) break;
    sent += count;
  }
  unsent_.erase(0, sent);
  if (sendable_bytes_) *sendable_bytes_ -= sent;
  return sent > 0;
}

bool Link::wants_data() const { return unsent_.size() < unsent_bytes_for_data_max; }

// A held link must read on, since only what it reads can release it.
bool Link::is_congested() const {
  return !sendable_bytes_ && unsent_.size() >= unsent_bytes_for_requests_max;
}

void Link::send_data(StreamId stream, protocol::Channel channel, std::string_view bytes) {
  queue(protocol::encode_header(protocol::FrameType::data, stream, 1 + bytes.size()) +
            static_cast<char>(channel),
        bytes);
}

void Link::send_bytes(StreamId stream, std::string_view bytes) {
  queue(protocol::encode_header(protocol::FrameType::data, stream, bytes.size()), bytes);
}

// Reserves first, so that running out of memory cannot leave half a frame in the queue.
void Link::queue(std::string_view start, std::string_view rest) {
  unsent_.reserve(unsent_.size() + start.size() + rest.size());
  unsent_.append(start).append(rest);
}

void Link::send_credit(StreamId stream, std::uint64_t offset) {
  unsent_ += protocol::encode_to_host(
      {protocol::FrameType::credit, stream, protocol::encode_offset(offset)});
}

void Link::send_result(StreamId stream, const nlohmann::json& result) {
  send_json(protocol::FrameType::result, stream, result);
}

void Link::send_notice(StreamId stream, const nlohmann::json& notice) {
  send_json(protocol::FrameType::notice, stream, notice);
}

void Link::succeed(StreamId stream, const nlohmann::json& value) {
  send_json(protocol::FrameType::result, stream, {{"ok", value}});
}

void Link::succeed_with_text(StreamId stream, std::string_view json) {
  unsent_ += protocol::encode_to_host(
      {protocol::FrameType::result, stream, std::string(R"({"ok":)").append(json) + '}'});
}

void Link::refuse(StreamId stream, protocol::Refusal refusal) {
  if (refusal.message.size() > refusal_bytes_max) refusal.message.resize(refusal_bytes_max);
  send_json(protocol::FrameType::result, stream, {{"error", refusal}});
}

void Link::send_json(protocol::FrameType type, StreamId stream, const nlohmann::json& message) {
  unsent_ += protocol::encode_to_host(
      {type, stream, message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)});
}

}  // namespace airlock::guest
