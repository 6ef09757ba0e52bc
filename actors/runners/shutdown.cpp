#include "actors/runners/shutdown.hpp"

#include <spdlog/spdlog.h>

#include <set>

namespace airlock {
namespace {

Task<Sandbox> once_settled(const Services& services, std::string id) {
  Watchers::Watch watch(services.watchers, id);
  for (;; co_await watch.next_change()) {
    auto sandbox = co_await services.read<Sandbox>(id);
    if (has_settled(sandbox)) co_return sandbox;
  }
}

Task<void> suspend_for_shutdown(const Services& services, std::string id) {
  if (!co_await suspend_for(Requester::server_shutdown, services, id)) {
    spdlog::error("{} could not be suspended, and is left running", id);
  }
}

Task<void> suspend_one_by_one(const Services& services, const Runners& runners,
                              std::set<std::string>& taken, bool of_keepers) {
  // Looks again after each pass, since a fork that was under way adds sandboxes.
  for (bool found = true; std::exchange(found, false);) {
    for (const std::string& id : runners.busy_sandboxes()) {
      const SandboxRunner* runner = runners.sandbox_runner(id);
      if (runner == nullptr || runner->sandbox().spec.keeps_volume != of_keepers) continue;
      if (!taken.insert(id).second) continue;
      found = true;
      if (const std::optional<Error> error =
              co_await error_from(suspend_for_shutdown(services, id))) {
        spdlog::error("{} is left as it is: {}", id, error->message);
      }
    }
  }
}

Task<void> suspend_in_parallel(const Services& services, const Runners& runners,
                               std::set<std::string>& taken, bool of_keepers, int lanes) {
  if (lanes == 0) co_return;
  co_await together(suspend_one_by_one(services, runners, taken, of_keepers),
                    suspend_in_parallel(services, runners, taken, of_keepers, lanes - 1));
}

}  // namespace

Task<bool> suspend_for(Requester requester, const Services& services, std::string id) {
  if (!holds_machine(co_await once_settled(services, id))) co_return true;
  const OperationQueued suspend{services.new_id_within(id, id_prefix::operation),
                                OperationKind::suspend_sandbox, requester};
  co_await services.entities.submit(id, RequestOperation{suspend}, {});
  co_return !holds_machine(co_await once_settled(services, id));
}

Task<void> suspend_all(const Services& services, const Runners& runners) {
  std::set<std::string> taken;
  // The keepers of volumes go last, since the others flush to them.
  for (const bool of_keepers : {false, true}) {
    co_await suspend_in_parallel(services, runners, taken, of_keepers,
                                 services.settings.starts_at_once);
  }
}

}  // namespace airlock
