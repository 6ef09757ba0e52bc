#include <fcntl.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>

#include "cli/commands/commands.hpp"

namespace {

// If descriptor 0, 1 or 2 stayed closed, the next file to be opened would get its number, and be
// read as input or overwritten by the log.
void fill_closed_standard_descriptors() {
  int descriptor = 0;
  do {
    descriptor = open("/dev/null", O_RDWR);
  } while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  close(descriptor);
}

}  // namespace

int main(int argc, char** argv) {
  fill_closed_standard_descriptors();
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
