#pragma once

#include <deque>
#include <span>

#include "base/crypto.hpp"
#include "base/files.hpp"
#include "base/time.hpp"
#include "events/output.hpp"

namespace airlock {

/// Stores one command's output. One thread at a time may use it; calls wait for the disk.
class OutputWriter {
 public:
  /// Goes on after whatever `folder` holds, cutting off a write that a crash tore.
  /// Once more than `limit_bytes` are stored, the oldest segments go.
  OutputWriter(const Path& folder, std::uint64_t limit_bytes);

  /// For a command that is known to have stored nothing. It does not touch the disk.
  static OutputWriter for_new_command(Path folder, std::uint64_t limit_bytes) {
    return {std::move(folder), limit_bytes, {}};
  }

  /// Returns once the chunks are synced. If it throws, make a new writer.
  void append(std::span<const Chunk> chunks, Instant at);

  [[nodiscard]] std::uint64_t length() const { return length_; }
  [[nodiscard]] OutputSummary summary() const;

  /// 32 random bytes for the first segment, so that the digest tells nothing once that is erased.
  void set_salt(std::string salt) { salt_ = std::move(salt); }

 private:
  OutputWriter(Path folder, std::uint64_t limit_bytes, const std::vector<std::uint64_t>& segments);

  void recover_last_segment();
  void begin_segment(const std::string& records);
  void extend_segment(const std::string& records);

  Path folder_;
  std::uint64_t segment_bytes_full_;
  std::size_t segments_max_;
  std::deque<std::uint64_t> segments_;
  std::uint64_t length_ = 0;
  std::uint64_t chunk_count_ = 0;
  std::uint64_t segment_bytes_ = 0;
  std::string salt_;
  Sha256 segment_hash_;
};

}  // namespace airlock
