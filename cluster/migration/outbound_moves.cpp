#include "cluster/migration/outbound_moves.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "events/sandbox_status.hpp"
#include "images/catalog/template_catalog.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock::cluster {
namespace {

constexpr std::chrono::seconds settling_timeout{30};
constexpr std::chrono::seconds announcement_timeout{5};
constexpr int hand_over_attempts_max = 4;
constexpr std::size_t drain_lanes = 4;
constexpr int rounds_ahead_max = 3;
constexpr std::chrono::seconds short_round_time{3};

Task<void> call_for_arrivals(Peers& peers, Member node) {
  co_await error_from(
      discard(peers.call(std::move(node), arrivals_verb, Json::object(), announcement_timeout)));
}

/// The node as etcd has just shown it. Empty if it is lost, or down.
std::optional<Member> member_in(const std::string& name, const std::vector<Entry>& record,
                                const std::vector<Entry>& offer) {
  if (record.empty() || offer.empty()) return std::nullopt;
  const auto node = decode_record<NodeRecord>(record[0]);
  if (node.is_lost) return std::nullopt;
  return Member{name, node.url, Json::parse(offer[0].value).get<Offer>(), node.max_format};
}

}  // namespace

void announce_arrivals(Context& context, const Member& node) {
  spawn(context.services.runtime.io, call_for_arrivals(context.peers, node));
}

Task<void> OutboundMoves::move(std::string sandbox, std::string to) {
  const std::optional<Error> error = co_await error_from(hand_off(sandbox, std::move(to)));
  if (!error) {
    last_failures_.erase(sandbox);
    co_return;
  }
  // A drain tries again every second.
  if (std::exchange(last_failures_[sandbox], error->message) != error->message) {
    spdlog::warn("moving {} has failed: {}", sandbox, error->message);
  }
  throw Failure(*error);
}

Task<void> OutboundMoves::hand_off(std::string sandbox, std::string to) {
  const KeyedMutex::Lock lock = co_await context_.move_locks.lock(sandbox);
  // A builder that has stopped is only a cache, which another node can make again.
  if (const auto state = co_await context_.services.read<Sandbox>(sandbox);
      state.tenant == builder_tenant && state.phase == SandboxPhase::stopped) {
    co_return co_await context_.services.delete_sandbox(sandbox);
  }
  const Sandbox settled = co_await once_movable(sandbox);
  PlacementRequest placement_request = placement_request_of(settled);
  placement_request.avoided = {context_.settings.name};
  // Throws if etcd is down, as ship_history() does if S3 is, before the sandbox is suspended.
  holder_of(context_, co_await context_.owner_entry_of(sandbox));
  Member target = co_await target_for(placement_request, to);
  if (holds_machine(settled) && context_.format >= cluster_format::recovery_points) {
    if (const std::optional<Error> error = co_await error_from(send_ahead(sandbox, target)))
      spdlog::warn("{} will stand still for all of its move: {}", sandbox, error->message);
  }
  co_await with_.shipper.ship_history(sandbox);

  const MigrationGate::Pass closed = co_await with_.gate.close(sandbox);
  Shipper::Seal seal;
  Revision handed_at = 0;
  const auto leave = [&]() -> Task<void> {
    co_await context_.chain_transfer.close(sandbox);
    seal = co_await with_.shipper.ship_all(sandbox);
    handed_at = co_await hand_over(sandbox, placement_request, to, target);
  };
  if (const std::optional<Error> error = co_await error_from(leave())) {
    co_await context_.chain_transfer.reopen(sandbox);
    throw Failure(*error);
  }
  announce_arrivals(context_, target);
  spdlog::info("{} has left for {}", sandbox, target.name);
  co_await remove_here(sandbox, handed_at);
}

// Each round sends what has changed during the one before, so a short one leaves little.
Task<void> OutboundMoves::send_ahead(std::string sandbox, Member target) {
  const auto held = with_.uploads.hold(sandbox);  // A newer point would remove what is fetched.
  for (int round = 0; round < rounds_ahead_max; ++round) {
    const Instant began_at = context_.clock.now();
    co_await with_.uploads.catch_up(sandbox);
    co_await with_.prefetches.ask(target, sandbox, (co_await with_.ledger.read(sandbox)).manifest);
    if (context_.clock.now() - began_at < short_round_time ||
        !co_await context_.chain_transfer.has_changed_since_copy(sandbox)) {
      co_return;
    }
  }
}

Task<Sandbox> OutboundMoves::once_movable(std::string sandbox) const {
  Sandbox state;
  const auto until_settled = [&]() -> Task<void> {
    Watchers::Watch watch(context_.services.watchers, sandbox);
    for (;; co_await watch.next_change()) {
      state = co_await context_.services.read<Sandbox>(sandbox);
      if (has_settled(state)) co_return;
    }
  };
  if (!co_await context_.clock.finishes_within(settling_timeout, until_settled())) {
    throw Failure(Errc::conflict, sandbox + " is still " + name_of(public_phase(state)));
  }
  if (state.phase == SandboxPhase::absent) {
    throw Failure(Errc::service_unavailable, sandbox + " is not on this node any more; try again");
  }
  if (state.exists() && state.tenant == builder_tenant) {
    throw Failure(Errc::conflict, "a template is being built on this node");
  }
  co_return state;
}

Task<Member> OutboundMoves::target_for(PlacementRequest placement_request, std::string to) {
  co_await with_.roster.refresh();
  std::string advice;
  if (with_.placement.is_platform_in_the_way(placement_request)) {
    advice = "; its memory is from " + describe_platform(*placement_request.platform) +
             ". Add such a node, or stop the sandbox, which discards its memory";
  }
  if (to.empty()) {
    if (std::optional<Member> best = with_.placement.choose(placement_request))
      co_return std::move(*best);
    std::string message = "no other node can take the sandbox";
    for (const auto& [name, member] : with_.roster.members()) {
      if (const char* why = why_unsuited(member, placement_request);
          why != nullptr && name != context_.settings.name) {
        message.append("; ").append(name).append(" ").append(why);
      }
    }
    throw Failure(Errc::capacity_unavailable, message + advice);
  }
  Member named = co_await with_.roster.member(to, Errc::not_found);
  const char* why = why_unsuited(named, placement_request);
  if (why == nullptr) co_return named;
  throw Failure(Errc::conflict, "the sandbox cannot move to " + to + ", which " + why + advice);
}

// The guards keep a sandbox from landing on a node that has been given up, or has begun to drain.
Task<Revision> OutboundMoves::hand_over(std::string sandbox, PlacementRequest placement_request,
                                        std::string to, Member& target) {
  for (int attempt = 0; attempt < hand_over_attempts_max; ++attempt) {
    if (attempt > 0) target = co_await target_for(placement_request, to);
    const Outcome seen = co_await context_.coordinator.take(
        {.reads = {{key::nodes + target.name}, {key::alive + target.name}, {key::owner(sandbox)}}});
    const std::optional<Member> now = member_in(target.name, seen.found[0], seen.found[1]);
    if (!now || !suits(*now, placement_request)) continue;
    const OwnerEntry owner_entry = owner_entry_in(seen.found[2].at(0));
    if (owner_entry.owner.node != context_.settings.name) throw given_up_failure();

    Step step{.guards = {context_.own_generation(), owner_entry.guard()},
              .reads = {{key::owner(sandbox)}}};
    for (const Entry& entry : {seen.found[0][0], seen.found[1][0]})
      step.guards.push_back({entry.key, entry.revision});
    const OwnerRecord next = passed_to(target.name, owner_entry.owner, false);
    change_owner(step, sandbox, &owner_entry.owner, &next);
    // Retry until etcd answers, since the owner is unknown until then. That is safe: a guard that
    // has failed once fails for good.
    Outcome outcome;
    const auto take = [&]() -> Task<void> { outcome = co_await context_.coordinator.take(step); };
    while (co_await error_from(take())) co_await context_.clock.sleep(retry_delay);
    const std::optional<Entry> after = only_entry(outcome.found[0]);
    if (!after || owner_entry_in(*after).owner.epoch != owner_entry.owner.epoch)
      co_return outcome.revision;
  }
  throw Failure(Errc::service_unavailable, "no node has taken " + sandbox + "; try again");
}

Task<void> OutboundMoves::remove_here(std::string sandbox, Revision handed_at) {
  with_.gate.announce_departure(sandbox);
  const auto remove = [&]() -> Task<void> {
    const auto state = co_await context_.services.read<Sandbox>(sandbox);
    if (state.phase != SandboxPhase::absent) context_.services.note_departure(state, handed_at);
    co_await context_.chain_transfer.remove(sandbox);
    co_await with_.ledger.erase(sandbox);
  };
  while (const std::optional<Error> error = co_await error_from(remove())) {
    spdlog::warn("removing {} will be tried again: {}", sandbox, error->message);
    co_await context_.clock.sleep(retry_delay);
  }
}

Task<std::size_t> OutboundMoves::move_all(std::function<bool()> goes_on) {
  const std::vector<std::string> ids =
      co_await context_.ids_in(key::held_by(context_.settings.name));
  std::optional<Error> first;
  co_await for_each_concurrently(ids.size(), drain_lanes, [&](std::size_t index) -> Task<void> {
    if (!goes_on()) co_return;
    // The sandbox is not in the log: it has yet to arrive, or only its owner record is left.
    if (co_await context_.epoch_of(ids[index]) == 0)
      co_return with_.shipper.note_change(ids[index]);
    std::optional<Error> error = co_await error_from(move(ids[index], ""));
    if (!error || first) co_return;
    if (!error->message.starts_with(ids[index])) error->message.insert(0, ids[index] + ": ");
    first = error;
  });
  if (first) throw Failure(*first);
  co_return ids.size();
}

}  // namespace airlock::cluster
