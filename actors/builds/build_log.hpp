#pragma once

#include "events/support/clock.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// The text of one build, which any number of readers follow. It has one writer.
class BuildLog {
 public:
  BuildLog(Runtime runtime, Path file)
      : runtime_(std::move(runtime)), file_(std::move(file)), changed_(runtime_.io) {}

  /// A line from the builder.
  Task<void> say(std::string line);
  /// What a step printed. Past a limit it is left out, and the log says so.
  Task<void> add_output(std::string text);
  void close();

  /// Waits until it is longer than `offset`, or closed.
  Task<void> await_beyond(std::uint64_t offset);

 private:
  Task<void> append(std::string text);

  Runtime runtime_;
  Path file_;
  Condition changed_;
  std::uint64_t size_ = 0;
  bool within_line_ = false;
  bool full_ = false;
  bool closed_ = false;
};

}  // namespace airlock
