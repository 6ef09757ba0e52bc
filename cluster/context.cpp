#include "cluster/context.hpp"

#include <spdlog/spdlog.h>

namespace airlock::cluster {
namespace {

Task<void> repeat_for_good(Clock& clock, const char* what, Duration rest,
                           std::function<Task<void>()> work) {
  for (std::optional<Error> last;; co_await clock.sleep(rest)) {
    const std::optional<Error> error = co_await error_from(work());
    if (error && error != last) spdlog::warn("{} will be tried again: {}", what, error->message);
    last = error;
  }
}

}  // namespace

Context::Context(const NodeSurroundings& around, NodeSettings chosen)
    : NodeSurroundings(around),
      settings(std::move(chosen)),
      services(core.node_services()),
      chain_transfer(services.chain_transfer),
      clock(services.runtime.clock),
      identity(read_identity(services.data).value()),
      move_locks(services.runtime.io) {}

Task<std::optional<OwnerEntry>> Context::owner_entry_of(std::string sandbox) {
  const std::optional<Entry> entry = co_await coordinator.get(key::owner(sandbox));
  co_return entry ? std::optional(owner_entry_in(*entry)) : std::nullopt;
}

Task<OwnerEntry> Context::amend(OwnerEntry owner_entry, std::optional<OwnerRecord> owner) {
  Step step{.guards = {own_generation(), owner_entry.guard()}};
  change_owner(step, owner_entry.sandbox, &owner_entry.owner, owner ? &*owner : nullptr);
  const Outcome outcome = co_await coordinator.take(std::move(step));
  if (!outcome.held) {
    throw Failure(Errc::service_unavailable,
                  "the owner of " + owner_entry.sandbox + " has changed; try again");
  }
  co_return OwnerEntry{owner_entry.sandbox, owner.value_or(OwnerRecord{}), outcome.revision};
}

Task<std::vector<std::string>> Context::ids_in(std::string index) {
  std::vector<std::string> ids;
  for (const Entry& entry : co_await coordinator.list(std::move(index))) {
    ids.push_back(key::last_part(entry.key));
  }
  co_return ids;
}

Task<std::uint64_t> Context::epoch_of(std::string sandbox) const {
  co_return co_await services.on_pool([&] { return services.log.epoch_of(sandbox); });
}

void Context::repeat(const char* what, Duration rest, std::function<Task<void>()> work) {
  spawn(services.runtime.io, repeat_for_good(clock, what, rest, std::move(work)));
}

Failure given_up_failure() {
  return {Errc::service_unavailable, "the cluster has given this node up; try another"};
}

}  // namespace airlock::cluster
