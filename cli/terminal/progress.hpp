#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "cli/terminal/stop_signal.hpp"

namespace airlock::cli {

/// While it exists, a line on standard error shows that work goes on: only if that is a terminal,
/// and only once the work has taken half a second. The line is erased at the end.
class Progress {
 public:
  explicit Progress(const std::string& work);
  Progress(const Progress&) = delete;
  ~Progress() { stop_.raise(); }

  void add_bytes(std::size_t count) { bytes_ += count; }

 private:
  void show(const std::string& work) const;

  std::atomic<std::uint64_t> bytes_ = 0;
  StopSignal stop_;
  std::jthread thread_;
};

template <class Work>
auto with_progress(const std::string& what, const Work& work) {
  const Progress progress(what);
  return work();
}

}  // namespace airlock::cli
