#pragma once

#include "base/files.hpp"

namespace airlock::cli {

/// Thrown by a wait whose StopSignal has been raised.
struct Stopped {};

/// Ends waits in other threads.
class StopSignal {
 public:
  StopSignal();

  /// Safe in a signal handler.
  void raise() const;

  /// Readable once it has been raised.
  [[nodiscard]] int descriptor() const { return event_.get(); }

  /// Waits until `descriptor` is ready for poll's `events`, or the time is over. Throws Stopped.
  void wait(int descriptor, short events, int milliseconds = -1) const;

 private:
  Descriptor event_;
};

/// Raised by SIGINT, SIGTERM and SIGHUP, which from the first call on no longer end the process.
const StopSignal& interruption();

inline constexpr int signal_status_base = 128;

/// What to exit with after an interruption: 128 and the signal's number, as in a shell.
int interrupted_status();

}  // namespace airlock::cli
