// `airlock serve` on a VMM that takes no time, so that the control plane can be measured alone.
// Nothing runs in its sandboxes: `true` ends at once, `cat` echoes and `yes` prints without end.
//
// Usage: airlock-fake-server [THE FLAGS OF airlock serve...]

#include <csignal>
#include <iostream>

#include "bench/fake/instant_host.hpp"
#include "cli/flags/options.hpp"
#include "server/server_log.hpp"

int main(int argc, char** argv) try {
  using namespace airlock;
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::vector<const char*> words(argv, argv + argc);
  words.insert(words.begin() + 1, "serve");
  cli::Invocation invocation = cli::parse_command_line(argc + 1, words.data());
  if (const auto* exit = std::get_if<cli::ExitNow>(&invocation)) return exit->status;
  auto& options = std::get<ServeOptions>(invocation);
  if (options.data_dir == default_data_dir()) {
    throw std::invalid_argument("give it a --data-dir of its own: it would lose real sandboxes");
  }
  // Its VMs take none of the host's memory.
  if (options.memory_budget_mib == 0) options.memory_budget_mib = INT32_MAX;

  const ServerLog log(options.log_format == "json");
  Server server(options, ServerRole::standalone, [](const Runtime& runtime) {
    return std::make_unique<bench::InstantHost>(runtime.io);
  });
  spdlog::info("listening on {} and {}", server.endpoint().api_url,
               server.endpoint().data_plane_url);
  server.run();
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
