#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "cli/commands.hpp"

int main(int argc, char** argv) {
  using namespace airlock::cli;
  int failure_status = 1;
  try {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    spdlog::set_default_logger(spdlog::stderr_logger_mt("airlock"));
    spdlog::set_pattern("airlock: %v");

    const Invocation invocation = parse_command_line(argc, argv);
    if (std::holds_alternative<RunOptions>(invocation)) failure_status = run_failed_status;
    return std::visit([](const auto& options) { return execute(options); }, invocation);
  } catch (const std::exception& exception) {
    complain(exception.what());
    return failure_status;
  }
}
