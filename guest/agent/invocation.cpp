#include "guest/agent/invocation.hpp"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>

#include "guest/agent/posix.hpp"
#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

void refuse_nul(const std::string& text, const char* role) {
  if (text.find('\0') != std::string::npos) {
    throw Refused("invalid", std::string(role) + " contains a NUL byte");
  }
}

void validate_run(const protocol::Run& run) {
  refuse_nul(run.cwd, "the working directory");
  for (const std::string& argument : run.argv) refuse_nul(argument, "an argument");
  for (const auto& [name, value] : run.env) {
    refuse_nul(name, "the name of an environment variable");
    refuse_nul(value, "the value of an environment variable");
    if (name.empty() || name.find('=') != std::string::npos) {
      throw Refused("invalid", "the name of an environment variable is empty or contains '='");
    }
  }
  if (run.timeout_ms < 0) throw Refused("invalid", "the timeout is negative");
}

std::vector<std::string> paths_to_try(const std::string& program, const std::string& search_path) {
  if (program.empty() || program.find('/') != std::string::npos) return {program};
  std::vector<std::string> paths;
  for (std::size_t start = 0; start <= search_path.size();) {
    const std::size_t end = std::min(search_path.find(':', start), search_path.size());
    const std::string folder = end == start ? "." : search_path.substr(start, end - start);
    // The name is cut to just over NAME_MAX, since a full copy per folder could fill the memory.
    paths.push_back(folder + '/' + program.substr(0, NAME_MAX + 1));
    start = end + 1;
  }
  return paths;
}

}  // namespace

// A sandbox whose owner has damaged the file must still run commands.
protocol::ImageSettings read_image_settings() try {
  if (access(protocol::image_settings_path, F_OK) != 0) return {};
  return nlohmann::json::parse(read_file(protocol::image_settings_path))
      .get<protocol::ImageSettings>();
} catch (const std::exception&) {
  return {};
}

Invocation resolve_invocation(const protocol::Run& run) {
  validate_run(run);
  Invocation invocation{.account = find_account(run.user.empty() ? "root" : run.user),
                        .arguments = run.argv};
  const Account& account = invocation.account;

  const protocol::ImageSettings image = read_image_settings();
  const std::string& start =
      access(image.workdir.c_str(), F_OK) == 0 ? image.workdir : account.home;
  invocation.directory = run.cwd.starts_with('/') ? run.cwd : start;
  // Some accounts, such as nobody, name a home that does not exist.
  if (run.cwd.empty() && access(start.c_str(), F_OK) != 0) invocation.directory = "/";
  if (!run.cwd.empty() && !run.cwd.starts_with('/')) {
    const bool from_tilde = run.as_envd && (run.cwd == "~" || run.cwd.starts_with("~/"));
    invocation.directory =
        (run.as_envd ? account.home : start) + '/' + run.cwd.substr(from_tilde ? 1 : 0);
  }

  std::map<std::string, std::string> variables = run.env;
  variables.insert(image.env.begin(), image.env.end());
  variables.insert({{"PATH", protocol::default_search_path},
                    {"HOME", account.home},
                    {"USER", account.name},
                    {"LOGNAME", account.name},
                    {"SHELL", account.shell},
                    {"LANG", "C.UTF-8"}});
  for (const auto& [name, value] : variables) {
    invocation.environment.push_back((name + '=').append(value));
  }
  invocation.program_paths = paths_to_try(run.argv.front(), variables.at("PATH"));
  return invocation;
}

}  // namespace airlock::guest
