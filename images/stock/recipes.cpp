#include "images/stock/recipes.hpp"

#include <spdlog/spdlog.h>

#include "images/stock/host_program.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes recipe_time_max{30};

}  // namespace

std::string with_apt_functions(std::string_view recipe) {
  return std::string(embedded::apt_recipe()).append(recipe);
}

Task<void> run_recipe(Runtime runtime, RecipeRun run) {
  Error late{Errc::operation_failed,
             "building the " + run.name + " took too long",
             {{"reason", "image_build_failed"}}};
  const auto log_line = [](const std::string& line) { spdlog::info("{}", last_words(line)); };
  const std::optional<std::string> last_line = co_await runtime.clock.within(
      recipe_time_max,
      run_host_script(runtime, {run.name, run.script, run.arguments, run.lock, log_line}),
      std::move(late));
  if (!last_line) co_return;
  throw Failure(Errc::operation_failed,
                "building the " + run.name + " failed: " + last_words(*last_line),
                {{"reason", "image_build_failed"}});
}

std::vector<HostTool> missing_recipe_tools() {
  std::vector<HostTool> tools{{"cpio", "cpio"},
                              {"fakechroot", "fakechroot"},
                              {"fakeroot", "fakeroot"},
                              {"mkfs.erofs", "erofs-utils"},
                              {"mkfs.ext4", "e2fsprogs"},
                              {"mmdebstrap", "mmdebstrap"},
                              {"modprobe", "kmod"},
                              {"xz", "xz-utils"},
                              {"zstd", "zstd"}};
  std::erase_if(tools, [](const HostTool& tool) { return find_program(tool.program).has_value(); });
  return tools;
}

}  // namespace airlock
