#include "cluster/ownership/failover.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "cluster/migration/outbound_moves.hpp"

namespace airlock::cluster {
namespace {

constexpr Duration failover_interval{500};
constexpr std::size_t failover_lanes = 8;
constexpr int passing_attempts_max = 4;
// An owner record has no size. This guess only serves to spread the sandboxes over the nodes.
constexpr std::int64_t assumed_memory_mib = 512;

}  // namespace

void Failover::start() {
  context_.repeat("taking over from a lost node", failover_interval, [this] { return watch(); });
}

Task<void> Failover::watch() {
  std::erase_if(absences_,
                [this](const auto& entry) { return !roster_.enrolled().contains(entry.first); });
  std::map<std::string, Roster::Enrolled> due;
  for (const auto& [name, enrolled] : roster_.enrolled()) {
    if (enrolled.record.is_lost || is_overdue(name, enrolled)) due[name] = enrolled;
  }
  if (!is_first_that_is_up()) co_return;
  for (const auto& [name, enrolled] : due) co_await give_up(name, enrolled);
}

// Only one node runs a failover. Any could, since the steps are guarded, but they would collide.
bool Failover::is_first_that_is_up() const {
  const auto first = std::ranges::find_if(
      roster_.members(), [](const auto& entry) { return entry.second.offer.has_value(); });
  return first != roster_.members().end() && first->first == context_.settings.name;
}

// Whether a node has been down for a further lease length after its lease ended. The time counts
// only while etcd is reachable, so that the node can come back after an outage of etcd.
bool Failover::is_overdue(const std::string& node, const Roster::Enrolled& enrolled) {
  if (enrolled.record.takeover != Takeover::automatic || roster_.members().at(node).offer ||
      node == context_.settings.name) {
    absences_.erase(node);
    return false;
  }
  const Duration now = context_.fence.now();
  Absence& absence = absences_[node];
  if (absence.generation != enrolled.generation) absence = {enrolled.generation, now};
  const Duration since = std::max(absence.since, membership_.in_touch_since().value_or(now));
  return now - since >= std::chrono::seconds(enrolled.record.lease_seconds);
}

Task<std::int64_t> Failover::give_up(std::string node) {
  co_await roster_.refresh();
  const auto enrolled = roster_.enrolled().find(node);
  if (enrolled == roster_.enrolled().end())
    throw Failure(Errc::not_found, "there is no node " + node);
  co_return co_await give_up(node, enrolled->second);
}

Task<std::int64_t> Failover::give_up(std::string node, Roster::Enrolled enrolled) {
  const std::string record = key::nodes + node;
  if (!std::exchange(enrolled.record.is_lost, true)) {
    const Outcome outcome = co_await context_.coordinator.take(
        {.guards = {{record, enrolled.generation}, {key::alive + node}},
         .changes = {{record, to_text(enrolled.record)}}});
    if (!outcome.held) {
      throw Failure(
          Errc::conflict,
          fmt::format(
              "the node {} has a lease; turn its host off, and wait up to {} s for that to end",
              node, enrolled.record.lease_seconds));
    }
    enrolled.generation = outcome.revision;
    spdlog::warn("the node {} has been given up", node);
  }

  const std::vector<std::string> ids = co_await context_.ids_in(key::held_by(node));
  std::map<std::string, Member> new_owners;
  const std::optional<Error> error =
      co_await error_from(for_each_concurrently(ids.size(), failover_lanes, [&](std::size_t index) {
        return pass_on(ids[index], node, enrolled, new_owners);
      }));
  for (const auto& [name, new_owner] : new_owners) announce_arrivals(context_, new_owner);
  if (error) throw Failure(*error);
  co_await context_.coordinator.take(
      {.guards = {{record, enrolled.generation}, {key::held_by(node), 0, true}},
       .changes = {{record}}});
  co_await roster_.refresh();
  co_return std::ssize(ids);
}

Task<void> Failover::pass_on(std::string sandbox, std::string node, Roster::Enrolled lost,
                             std::map<std::string, Member>& new_owners) {
  for (int attempt = 0; attempt < passing_attempts_max; ++attempt) {
    if (attempt > 0) co_await roster_.refresh();
    const std::optional<OwnerEntry> owner_entry = co_await context_.owner_entry_of(sandbox);
    if (!owner_entry || owner_entry->owner.node != node) co_return;
    PlacementRequest placement_request{owner_entry->owner.tenant,
                                       owner_entry->owner.template_reference,
                                       assumed_memory_mib,
                                       lost.record.platform,
                                       {node}};
    std::optional<Member> new_owner = placement_.choose(placement_request);
    placement_request.platform.reset();
    if (!new_owner) new_owner = placement_.choose(placement_request);
    if (!new_owner)
      throw Failure(Errc::capacity_unavailable,
                    "no node can take the sandboxes of " + node + " yet");

    Step step{.guards = {owner_entry->guard(),
                         {key::nodes + node, lost.generation},
                         {key::nodes + new_owner->name,
                          roster_.enrolled().at(new_owner->name).generation}}};
    const OwnerRecord next = passed_to(new_owner->name, owner_entry->owner, true);
    change_owner(step, sandbox, &owner_entry->owner, &next);
    new_owners.emplace(new_owner->name, *new_owner);
    if ((co_await context_.coordinator.take(std::move(step))).held) co_return;
  }
  throw Failure(Errc::conflict,
                "the node " + node + " has come back, and keeps what was not taken");
}

}  // namespace airlock::cluster
