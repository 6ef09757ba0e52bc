#pragma once

#include <array>

#include "events/log/output_reader.hpp"
#include "replay-tools/archive.hpp"

namespace airlock::replay {

/// The output that a session has stored so far, from its oldest byte.
class Recording {
 public:
  Recording(const Archive& archive, const Session& session);

  [[nodiscard]] bool has_more() const { return reader_.offset() < length_; }
  [[nodiscard]] std::uint64_t offset() const { return reader_.offset(); }
  OutputPage next() { return reader_.read(length_); }

 private:
  OutputReader reader_;
  std::uint64_t length_;
};

/// Turns output into asciinema's format, version 2. Each call returns whole lines.
class Asciicast {
 public:
  explicit Asciicast(const Session& session) : session_(session) {}

  [[nodiscard]] std::string header() const;
  std::string add(const Chunk& chunk, Instant at);
  std::string finish();

 private:
  [[nodiscard]] std::string frame(std::string text) const;

  const Session& session_;
  Duration elapsed_{};
  std::array<std::string, 2> unfinished_;  ///< Of each channel: a character that a chunk cut.
};

}  // namespace airlock::replay
