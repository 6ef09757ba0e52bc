#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

namespace airlock {

enum class LogLevel : std::uint8_t { info, warning, error };

struct LogLine {
  Instant at;
  LogLevel level{};
  std::string text;
};

/// The text of one build, which any number of readers follow. It has one writer.
/// Passwords are masked in all of it, since nothing could erase them later.
/// A second file has the place, time and level of each line that is not empty.
class BuildLog {
 public:
  BuildLog(Runtime runtime, Path file)
      : runtime_(std::move(runtime)), file_(std::move(file)), changed_(runtime_.io) {}

  /// Appends a line of the builder's own, as opposed to a step's output.
  Task<void> say(std::string line, LogLevel level = LogLevel::info);
  /// What a step printed. Past a limit it is left out, and the log says so.
  Task<void> add_output(std::string text, LogLevel level = LogLevel::info);
  void close();

  /// Waits until it is longer than `offset`, or closed.
  Task<void> await_beyond(std::uint64_t offset);

  /// Up to `limit` whole lines from the line `first` on. Long ones are cut. It blocks.
  static std::vector<LogLine> read_lines(const Path& file, std::uint64_t first, std::size_t limit);

 private:
  Task<void> append(std::string text, LogLevel level);

  Runtime runtime_;
  Path file_;
  Condition changed_;
  std::uint64_t size_ = 0;
  std::uint64_t line_start_ = 0;  ///< Where the unfinished last line starts.
  std::uint64_t lines_ = 0;
  std::string held_word_;  ///< The end of the output, if a URL may go on from it.
  bool full_ = false;
  bool closed_ = false;
};

}  // namespace airlock
