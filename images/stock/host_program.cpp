#include "images/stock/host_program.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <csignal>

#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr std::size_t line_bytes_max = 2000;

/// Stops a script that is cancelled, and lets it clean up.
struct RunningScript {
  Process process;
  ~RunningScript() { process.signal_group(SIGTERM); }
};

/// Passes each line of the script's output to `run.on_line`, and returns the last one.
Task<std::string> read_lines(asio::posix::stream_descriptor output, const HostScript& run) {
  std::string buffer;
  std::string line;
  for (boost::system::error_code end;;) {
    const std::size_t size = co_await asio::async_read_until(
        output, asio::dynamic_buffer(buffer), '\n', asio::redirect_error(asio::use_awaitable, end));
    if (end) co_return line;
    line = buffer.substr(0, std::min(size - 1, line_bytes_max));
    buffer.erase(0, size);
    std::ranges::replace_if(line, [](char letter) { return letter < ' ' || letter > '~'; }, ' ');
    if (run.on_line) run.on_line(line);
  }
}

}  // namespace

Task<std::optional<std::string>> run_host_script(Runtime runtime, HostScript run) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_failure("make a pipe");
  asio::posix::stream_descriptor output(runtime.io, ends[0]);
  Descriptor input(ends[1]);

  std::vector<std::string> argv{"bash", "-c", std::string(run.script), run.name};
  argv.insert(argv.end(), run.arguments.begin(), run.arguments.end());
  const RunningScript script{co_await blocking(runtime.pool, [&] {
    const Descriptor ours = std::move(input);
    std::vector descriptors{ours.get(), ours.get()};
    if (run.descriptor >= 0) descriptors.push_back(run.descriptor);
    return Process::start({.program = "/bin/bash",
                           .argv = argv,
                           .folder = "/",
                           .descriptors = descriptors,
                           .signal_when_orphaned = SIGTERM});
  })};

  std::string last_line = co_await read_lines(std::move(output), run);
  if (co_await script.process.ended() == 0) co_return std::nullopt;
  co_return last_line;
}

Task<void> require_host_program(Runtime runtime, std::string program, std::string package) {
  if (co_await blocking(runtime.pool, [&] { return find_program(program).has_value(); })) co_return;
  throw Failure(Errc::failed_precondition,
                "the server's host lacks " + program + "; install the package " + package);
}

}  // namespace airlock
