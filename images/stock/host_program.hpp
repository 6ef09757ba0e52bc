#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

namespace airlock {

struct HostScript {
  std::string name;
  std::string_view script;
  std::vector<std::string> arguments;
  int descriptor = -1;  ///< If there is one, the script gets it as number 3.
  std::function<void(const std::string&)> on_line;
};

/// Runs one of Airlock's bash scripts on the host. Returns nullopt on success, and otherwise the
/// last line that it printed. Cancelling it ends the script's processes.
Task<std::optional<std::string>> run_host_script(Runtime runtime, HostScript run);

/// Throws unless `program` is installed, and names the Debian `package` that has it.
Task<void> require_host_program(Runtime runtime, std::string program, std::string package);

}  // namespace airlock
