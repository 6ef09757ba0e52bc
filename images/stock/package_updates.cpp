#include "images/stock/package_updates.hpp"

#include <sstream>

#include "images/stock/host_program.hpp"
#include "images/stock/recipes.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes update_check_time_max{10};

}  // namespace

Task<std::vector<PackageUpdate>> find_package_updates(Runtime runtime, Path part) {
  std::vector<PackageUpdate> updates;
  const auto read_line = [&](const std::string& line) {
    std::istringstream words(line);
    std::string kind;
    PackageUpdate update;
    if (words >> kind >> update.package >> update.installed >> update.available &&
        kind == "update") {
      updates.push_back(std::move(update));
    }
  };
  const std::string script = with_apt_functions(embedded::updates_recipe());
  const std::optional<std::string> complaint = co_await runtime.clock.within(
      update_check_time_max,
      run_host_script(runtime, {"updates", script, {part / "packages"}, -1, read_line}),
      {Errc::operation_failed, "Debian's mirror took too long to list its packages"});
  if (complaint) throw Failure(Errc::operation_failed, "cannot look for updates: " + *complaint);
  co_return updates;
}

}  // namespace airlock
