#pragma once

#include "cli/flags/options.hpp"
#include "cli/terminal/terminal.hpp"

/// Each command returns its exit status, or throws.
namespace airlock::cli {

/// The exit status when Airlock itself fails. `docker run` and `timeout` use the same one, so that
/// it is not mistaken for the command's.
inline constexpr int run_failed_status = 125;

inline int execute(const ExitNow& exit) { return exit.status; }
inline int execute(const Action& action) { return action(); }
int execute(const ServeOptions& options);
int execute(const EnvOptions& options);
int execute(const RunOptions& options);
int execute(const DoctorOptions& options);

}  // namespace airlock::cli
