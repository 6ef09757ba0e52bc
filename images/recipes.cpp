#include "images/recipes.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <csignal>

#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes recipe_time_max{30};

/// Stops a recipe that is cancelled, and lets it clean up.
struct RunningRecipe {
  Process process;
  ~RunningRecipe() { process.signal_group(SIGTERM); }
};

/// Returns the last line.
Task<std::string> log_lines(asio::posix::stream_descriptor output) {
  std::string buffer;
  std::string line;
  for (boost::system::error_code end;;) {
    const std::size_t size = co_await asio::async_read_until(
        output, asio::dynamic_buffer(buffer), '\n', asio::redirect_error(asio::use_awaitable, end));
    if (end) co_return line;
    line = last_words(std::string_view(buffer).substr(0, size));
    buffer.erase(0, size);
    spdlog::info("{}", line);
  }
}

Task<void> run_recipe_to_end(Runtime runtime, RecipeRun run) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_failure("make a pipe");
  asio::posix::stream_descriptor output(runtime.io, ends[0]);
  Descriptor input(ends[1]);

  std::vector<std::string> argv{"bash", "-c", std::string(run.script), run.name};
  argv.insert(argv.end(), run.arguments.begin(), run.arguments.end());
  const RunningRecipe recipe{co_await blocking(runtime.pool, [&] {
    const Descriptor ours = std::move(input);
    return Process::start({.program = "/bin/bash",
                           .argv = argv,
                           .folder = "/",
                           .descriptors = {ours.get(), ours.get(), run.lock},
                           .signal_when_orphaned = SIGTERM});
  })};

  const std::string last_line = co_await log_lines(std::move(output));
  if (co_await recipe.process.ended() == 0) co_return;
  throw Failure(Errc::operation_failed, "building the " + run.name + " failed: " + last_line,
                {{"reason", "image_build_failed"}});
}

}  // namespace

Task<void> run_recipe(Runtime runtime, RecipeRun run) {
  Error late{Errc::operation_failed,
             "building the " + run.name + " took too long",
             {{"reason", "image_build_failed"}}};
  co_await runtime.clock.within(recipe_time_max, run_recipe_to_end(runtime, std::move(run)),
                                std::move(late));
}

std::vector<HostTool> missing_recipe_tools() {
  std::vector<HostTool> tools{{"cpio", "cpio"},
                              {"fakechroot", "fakechroot"},
                              {"fakeroot", "fakeroot"},
                              {"lz4", "lz4"},
                              {"mkfs.erofs", "erofs-utils"},
                              {"mkfs.ext4", "e2fsprogs"},
                              {"mmdebstrap", "mmdebstrap"},
                              {"modprobe", "kmod"}};
  std::erase_if(tools, [](const HostTool& tool) { return find_program(tool.program).has_value(); });
  return tools;
}

}  // namespace airlock
