#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "base/time.hpp"

namespace airlock {

enum class Channel : std::uint8_t { out = 1, err = 2 };

inline constexpr std::size_t chunk_bytes_max = 64 * 1024;

/// A piece of a command's output. Offsets count the bytes of both channels together.
struct Chunk {
  Channel channel = Channel::out;
  std::string bytes;
  bool operator==(const Chunk&) const = default;
};

struct OutputSummary {
  std::uint64_t length = 0;
  std::string sha256;  ///< In hex. docs/internals/storage.md says what it covers.
  /// The output limit has dropped what lies before it. Airlock 0.1.0 did not record this.
  std::optional<std::uint64_t> kept_from;
  bool operator==(const OutputSummary&) const = default;
};
BOOST_DESCRIBE_STRUCT(OutputSummary, (), (length, sha256, kept_from))

struct StoredChunk {
  Chunk chunk;
  std::uint64_t number = 0;  ///< From 1, across both channels.
  std::uint64_t end_offset = 0;
  Instant at;  ///< When the server got it.
};

struct OutputPage {
  /// Set if the output up to this offset has been dropped; the chunks go on from there.
  std::optional<std::uint64_t> skipped_to;
  std::vector<StoredChunk> chunks;
};

}  // namespace airlock
