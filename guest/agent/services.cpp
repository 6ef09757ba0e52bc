#include "guest/agent/services.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <list>
#include <vector>

#include "guest/agent/spawn.hpp"

namespace airlock::guest {

// A sandbox whose owner has damaged the list, or removed a user, must still boot.
bool start_template_services(Cgroups& cgroups) try {
  if (access(protocol::service_list_path, F_OK) != 0) return false;
  const auto services = nlohmann::json::parse(read_file(protocol::service_list_path))
                            .get<std::vector<protocol::Run>>();
  const Descriptor nothing = open_file("/dev/null", O_RDWR);
  const int null = nothing.number();
  static std::list<Spawn> spawns;  // Kept for good, since nothing waits for their exec.
  for (const protocol::Run& service : services) {
    if (service.argv.empty()) continue;
    Spawn& spawn = spawns.emplace_back(resolve_invocation(service), std::array{null, null, null});
    std::unique_ptr<Cgroup> cgroup = cgroups.take();
    spawn.start(cgroup->folder());
    cgroups.retire(std::move(cgroup));
  }
  return true;
} catch (const std::exception& error) {
  report(std::string("cannot start the template's services: ") + error.what());
  return false;
}

}  // namespace airlock::guest
