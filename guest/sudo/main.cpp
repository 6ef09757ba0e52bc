// A minimal sudo, for a template whose image has none and could not install it. It is set-user-ID
// root, and has one rule: the accounts `user` and root may run anything as anyone.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "guest/agent/account.hpp"
#include "guest/agent/posix.hpp"
#include "guest/protocol/image_settings.hpp"
#include "guest/protocol/trust.hpp"

namespace airlock::guest {
namespace {

struct SudoOptions {
  std::string target = "root";
  bool keeps_environment = false;
  bool uses_shell = false;
  bool logs_in = false;
};

/// Leaves optind at the first word that is no option.
SudoOptions read_sudo_options(int count, char** words) {
  SudoOptions options;
  opterr = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  for (int letter = 0; (letter = getopt(count, words, "+u:EHSins")) != -1;) {
    if (letter == '?') {
      throw std::invalid_argument(
          "this is Airlock's stand-in, which knows only -u USER, -E, -H, -S, -i, -n and -s");
    }
    if (letter == 'u') options.target = optarg;
    options.keeps_environment |= letter == 'E';
    options.uses_shell |= letter == 's' || letter == 'i';
    options.logs_in |= letter == 'i';
  }
  return options;
}

// NOLINTBEGIN(concurrency-mt-unsafe)
void set_sudo_environment(const SudoOptions& options, const Account& caller,
                          const Account& target) {
  if (!options.keeps_environment) {
    std::map<std::string, std::string> kept{{"TERM", "unknown"}, {"LANG", "C.UTF-8"}};
    if (const char* terminal = getenv("TERM")) kept["TERM"] = terminal;
    for (const char* name : protocol::trust_variables) {
      if (const char* value = getenv(name)) kept[name] = value;
    }
    clearenv();
    for (const auto& [name, value] : kept) setenv(name.c_str(), value.c_str(), 1);
  }
  setenv("PATH", protocol::default_search_path, 1);
  setenv("HOME", target.home.c_str(), 1);
  setenv("SHELL", target.shell.c_str(), 1);
  setenv("USER", target.name.c_str(), 1);
  setenv("LOGNAME", target.name.c_str(), 1);
  setenv("SUDO_USER", caller.name.c_str(), 1);
}

void run_as_sudo(int count, char** words) {
  const Account caller = find_account(std::to_string(getuid()));
  if (caller.user != 0 && caller.name != "user") {
    throw std::invalid_argument(caller.name + " may not use sudo");
  }
  const SudoOptions options = read_sudo_options(count, words);
  const Account target = find_account(options.target);
  set_sudo_environment(options, caller, target);
  for (; optind < count && std::string(words[optind]).find('=') != std::string::npos; ++optind) {
    putenv(words[optind]);
  }
  become(target);

  std::vector<const char*> command;
  if (options.uses_shell) {
    command.push_back(target.shell.c_str());
    if (options.logs_in && chdir(target.home.c_str()) != 0) perror("sudo: cannot enter the home");
    if (options.logs_in) command.push_back("-l");
    if (optind < count) command.insert(command.end(), {"-c", R"("$@")", "sudo"});
  }
  command.insert(command.end(), words + optind, words + count);
  if (command.empty()) throw std::invalid_argument("name a command");
  command.push_back(nullptr);
  execvp(command.front(), const_cast<char* const*>(command.data()));
  throw_errno("run", command.front());
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace airlock::guest

int main(int count, char** words) {
  try {
    airlock::guest::run_as_sudo(count, words);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sudo: %s\n", error.what());
  }
  return 1;
}
