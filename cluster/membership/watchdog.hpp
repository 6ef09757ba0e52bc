#pragma once

#include "base/time.hpp"
#include "events/log/data_directory.hpp"

/// The process that freezes a data directory's VMs at a deadline, whatever has become of the
/// server.
///
/// It listens on its descriptor 3. Each connection brings a new deadline as eight bytes, and gets
/// one byte once that is in force.
namespace airlock::cluster {

/// The hidden subcommand. Its arguments are the data directory and the first deadline.
inline constexpr std::string_view watchdog_word = "__watchdog";
/// The name of the watchdog's socket, in the data directory's `cluster/`.
inline constexpr std::string_view watchdog_socket = "watchdog.sock";
/// Sending this deadline makes the watchdog resume the VMs and exit.
inline constexpr Duration no_deadline = Duration::max();

/// The clock of the deadlines: CLOCK_BOOTTIME.
Duration time_since_boot();

/// Returns on `no_deadline`, when its socket is replaced, or when no server or VM is left.
void run_watchdog(const DataDirectory& data, Duration deadline);

/// Removes the fence's mark, and lets the VMs go on. It may wait for the disk.
void thaw_fenced_machines(const DataDirectory& data);

}  // namespace airlock::cluster
