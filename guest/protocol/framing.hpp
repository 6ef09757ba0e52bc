#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

/// The bytes of the guest link. docs/internals/guest-link.md explains the design.
namespace airlock::protocol {

/// Every request opens a stream, which the host numbers. A new link forgets all streams.
enum class FrameType : std::uint8_t {
  request = 1,  ///< To the agent: a line of JSON, then any bytes that go with it.
  notice = 2,   ///< To the host: JSON about a request that is still going on.
  data = 3,     ///< To the host: one byte that names the channel, then output. On a pipe: either
                ///< way, plain bytes, and none for the end.
  credit = 4,   ///< To the agent: the offset below which the stream's output is durable. On a
                ///< pipe: either way, how much has been taken.
  result = 5,   ///< To the host: JSON that ends the stream.
  cancel = 6,   ///< To the agent: ends the stream and leaves its process alone.
};

struct Frame {
  FrameType type{};
  std::uint32_t stream = 0;
  std::string payload;
  bool operator==(const Frame&) const = default;
};

inline constexpr std::size_t marker_bytes = 32;
inline constexpr std::size_t payload_bytes_max_to_agent = 4 * 1024 * 1024;
inline constexpr std::size_t payload_bytes_max_to_host = 64 * 1024;

/// The peer broke the protocol. Nothing more can be read from this link.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What the host sends first on a new link. `marker` is `marker_bytes` random hex digits.
std::string encode_opening(std::string_view marker);
std::string encode_to_agent(const Frame& frame);
/// Encodes a frame for the host. The agent sends these after echoing the opening's marker.
std::string encode_to_host(const Frame& frame);
/// Encodes only the header of such a frame, for a payload that is sent separately.
std::string encode_header(FrameType type, std::uint32_t stream, std::size_t payload_bytes);

std::string encode_offset(std::uint64_t offset);
std::uint64_t decode_offset(std::string_view payload);

/// Cuts bytes into frames. It holds one unfinished frame, and what was fed but not yet taken.
class FrameBuffer {
 public:
  explicit FrameBuffer(std::size_t payload_bytes_max) : payload_bytes_max_(payload_bytes_max) {}
  void feed(std::string_view bytes);
  /// Throws Violation as soon as a header is wrong, without waiting for its payload.
  std::optional<Frame> next();
  void clear();

 private:
  std::size_t payload_bytes_max_;
  std::string bytes_;
  std::size_t taken_ = 0;
};

/// Reads one link on the host, discarding whatever precedes the marker.
class HostDecoder {
 public:
  explicit HostDecoder(std::string marker) : marker_(std::move(marker)) {}
  void feed(std::string_view bytes);
  std::optional<Frame> next() { return frames_.next(); }

 private:
  std::string marker_;
  std::string before_marker_;
  bool marker_seen_ = false;
  FrameBuffer frames_{payload_bytes_max_to_host};
};

/// Reads link after link in the agent. An opening is recognised anywhere, even inside a frame.
class AgentDecoder {
 public:
  /// Returns the marker if a new link opened in `bytes`; frames of older links are then dropped.
  std::optional<std::string> feed(std::string_view bytes);
  /// After a Violation, nothing is returned until the next opening.
  std::optional<Frame> next();

 private:
  enum class Phase { closed, marker, frames };
  /// Returns whether `bytes` completed the marker.
  bool feed_unescaped(std::string_view bytes);

  Phase phase_ = Phase::closed;
  bool after_escape_ = false;
  std::string marker_;
  FrameBuffer frames_{payload_bytes_max_to_agent};
};

}  // namespace airlock::protocol
