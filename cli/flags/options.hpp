#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/flags/network_flags.hpp"
#include "cli/flags/sandbox_flags.hpp"
#include "network/egress_settings.hpp"
#include "server/options.hpp"

namespace airlock::cli {

struct EnvOptions {
  std::string data_dir;
};

struct RunOptions {
  std::string data_dir;
  bool needs_server = false;  ///< --data-dir was given, so a server must run there.
  VmmSettings host;
  EgressSettings egress;  ///< Only for a temporary server.
  NetworkFlags network;
  SizeFlags size;
  Json volumes;
  std::string template_reference = "seed:latest";
  std::vector<std::string> env;
  std::optional<std::string> user;
  std::optional<std::string> cwd;
  std::optional<std::string> timeout;
  std::vector<std::string> argv;
};

struct DoctorOptions {
  std::string data_dir;
  VmmSettings host;
  bool self_test = false;
  bool build_images = false;
  std::vector<std::string> templates;
};

/// Help or a complaint has been printed, and nothing is left to do.
struct ExitNow {
  int status = 0;
};

/// Returns the exit status, or throws.
using Action = std::function<int()>;

using Invocation =
    std::variant<ExitNow, Action, ServeOptions, EnvOptions, RunOptions, DoctorOptions>;

Invocation parse_command_line(int argc, const char* const* argv);

}  // namespace airlock::cli
