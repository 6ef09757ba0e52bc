#include "cli/terminal/stop_signal.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "cli/commands/commands.hpp"

namespace airlock::cli {
namespace {

std::atomic<int> last_signal = 0;

const StopSignal& raised_by_signals() {
  static const StopSignal stop;
  return stop;
}

void on_signal(int number) {
  last_signal = number;
  raised_by_signals().raise();
}

}  // namespace

StopSignal::StopSignal() : event_(eventfd(0, EFD_CLOEXEC)) {
  if (!event_) throw_system_failure("make an event descriptor");
}

void StopSignal::raise() const { eventfd_write(event_.get(), 1); }

void StopSignal::wait(int descriptor, short events, int milliseconds) const {
  std::array<pollfd, 2> watched{{{event_.get(), POLLIN}, {descriptor, events}}};
  TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), milliseconds));
  if (watched[0].revents != 0) throw Stopped{};
}

const StopSignal& interruption() {
  static const StopSignal& stop = []() -> const StopSignal& {
    const StopSignal& made = raised_by_signals();
    // A second Ctrl-C ends the process at once.
    struct sigaction action{};
    action.sa_handler = on_signal;
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction before{};
      sigaction(number, nullptr, &before);
      if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
    }
    return made;
  }();
  return stop;
}

int interrupted_status() { return last_signal != 0 ? 128 + last_signal : run_failed_status; }

}  // namespace airlock::cli
