#include "cli/terminal/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace airlock::cli {
namespace {

constexpr int quiet_milliseconds = 500;
constexpr int redraw_milliseconds = 200;

// The cursor goes back to the start, so that a message meanwhile replaces the line.
void draw_progress(const std::string& line) {
  std::ignore = std::fputs(("\r\x1b[K" + line + '\r').c_str(), stderr);
}

}  // namespace

Progress::Progress(const std::string& work) {
  const char* kind = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return;
  thread_ = std::jthread([this, work] { show(work); });
}

void Progress::show(const std::string& work) const {
  const auto start = std::chrono::steady_clock::now();
  bool drawn = false;
  try {
    for (;; drawn = true) {
      stop_.wait(-1, 0, drawn ? redraw_milliseconds : quiet_milliseconds);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      const double mebibytes = static_cast<double>(bytes_) / 0x100000;
      draw_progress(fmt::format("{}... {:.1f} s", work, taken.count()) +
                    (bytes_ == 0 ? "" : fmt::format(", {:.1f} MiB", mebibytes)));
    }
  } catch (const Stopped&) {
    if (drawn) draw_progress("");
  }
}

}  // namespace airlock::cli
