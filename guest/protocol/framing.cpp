#include "guest/protocol/framing.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

namespace airlock::protocol {
namespace {

// Payload length (4), stream (4) and type (1), little-endian.
constexpr std::size_t header_bytes = 9;

// Larger buffers are freed when idle, so that a link does not stay large after a flood.
constexpr std::size_t idle_buffer_bytes_max = 4096;

// The agent cannot know a new marker in advance, so an opening must be something that no
// payload can spell. This byte never occurs in UTF-8, which keeps escapes rare.
constexpr char escape = '\xfe';
constexpr char escaped_literal = 0;
constexpr char escaped_opening = 1;

const unsigned char* as_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

unsigned char* as_writable_bytes(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

}  // namespace

std::string encode_opening(std::string_view marker) {
  return std::string{escape, escaped_opening}.append(marker);
}

std::string encode_header(FrameType type, std::uint32_t stream, std::size_t payload_bytes) {
  std::string bytes(header_bytes, 0);
  boost::endian::store_little_u32(as_writable_bytes(bytes),
                                  static_cast<std::uint32_t>(payload_bytes));
  boost::endian::store_little_u32(as_writable_bytes(bytes) + 4, stream);
  bytes[8] = static_cast<char>(type);
  return bytes;
}

std::string encode_to_host(const Frame& frame) {
  return encode_header(frame.type, frame.stream, frame.payload.size()) + frame.payload;
}

std::string encode_to_agent(const Frame& frame) {
  const std::string plain = encode_to_host(frame);
  std::string escaped;
  escaped.reserve(plain.size() + plain.size() / 64);
  std::size_t start = 0;
  for (std::size_t found = 0; (found = plain.find(escape, start)) != std::string::npos;) {
    escaped.append(plain, start, found + 1 - start) += escaped_literal;
    start = found + 1;
  }
  escaped.append(plain, start);
  return escaped;
}

std::string encode_offset(std::uint64_t offset) {
  std::string payload(sizeof offset, 0);
  boost::endian::store_little_u64(as_writable_bytes(payload), offset);
  return payload;
}

std::uint64_t decode_offset(std::string_view payload) {
  if (payload.size() != sizeof(std::uint64_t)) throw Violation("an offset is not 8 bytes long");
  return boost::endian::load_little_u64(as_bytes(payload));
}

void FrameBuffer::feed(std::string_view bytes) {
  bytes_.erase(0, taken_);
  taken_ = 0;
  bytes_.append(bytes);
}

std::optional<Frame> FrameBuffer::next() {
  const std::string_view rest = std::string_view(bytes_).substr(taken_);
  if (rest.empty() && taken_ > 0) clear();
  if (rest.size() < header_bytes) return std::nullopt;
  const std::size_t length = boost::endian::load_little_u32(as_bytes(rest));
  const auto type = static_cast<FrameType>(rest[8]);
  if (length > payload_bytes_max_) throw Violation("a frame is over the size limit");
  if (type < FrameType::request || type > FrameType::cancel) {
    throw Violation("a frame has an unknown type");
  }
  if (rest.size() < header_bytes + length) return std::nullopt;
  taken_ += header_bytes + length;
  return Frame{type, boost::endian::load_little_u32(as_bytes(rest) + 4),
               std::string(rest.substr(header_bytes, length))};
}

// A request may have held a secret, so a buffer that stays is overwritten.
void FrameBuffer::clear() {
  if (bytes_.capacity() > idle_buffer_bytes_max) std::string().swap(bytes_);
  bytes_.assign(bytes_.capacity(), 0);
  bytes_.clear();
  taken_ = 0;
}

void HostDecoder::feed(std::string_view bytes) {
  if (marker_seen_) return frames_.feed(bytes);
  before_marker_.append(bytes);
  const std::size_t found = before_marker_.find(marker_);
  if (found == std::string::npos) {
    before_marker_.erase(0, before_marker_.size() - std::min(before_marker_.size(), marker_bytes));
    return;
  }
  marker_seen_ = true;
  frames_.feed(std::string_view(before_marker_).substr(found + marker_.size()));
  before_marker_ = std::string();
}

std::optional<std::string> AgentDecoder::feed(std::string_view bytes) {
  bool opened = false;
  while (!bytes.empty()) {
    if (!after_escape_) {
      const std::size_t plain = std::min(bytes.find(escape), bytes.size());
      opened |= feed_unescaped(bytes.substr(0, plain));
      after_escape_ = plain < bytes.size();
      bytes.remove_prefix(after_escape_ ? plain + 1 : plain);
      continue;
    }
    const char code = bytes.front();
    bytes.remove_prefix(1);
    // Two escapes in a row: the old link was cut right after the first.
    after_escape_ = code == escape;
    if (code == escaped_literal) {
      opened |= feed_unescaped({&escape, 1});
    } else {
      phase_ = code == escaped_opening ? Phase::marker : Phase::closed;
      opened = false;
      marker_.clear();
      frames_.clear();
    }
  }
  return opened ? std::optional(marker_) : std::nullopt;
}

bool AgentDecoder::feed_unescaped(std::string_view bytes) {
  if (phase_ == Phase::frames) frames_.feed(bytes);
  if (phase_ != Phase::marker) return false;
  const std::size_t wanted = marker_bytes - marker_.size();
  marker_.append(bytes.substr(0, wanted));
  if (bytes.size() < wanted) return false;
  phase_ = Phase::frames;
  frames_.feed(bytes.substr(wanted));
  return true;
}

std::optional<Frame> AgentDecoder::next() {
  try {
    return frames_.next();
  } catch (const Violation&) {
    phase_ = Phase::closed;
    frames_.clear();
    throw;
  }
}

}  // namespace airlock::protocol
