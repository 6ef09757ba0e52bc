#include "cluster/migration/inbound_moves.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "cluster/migration/sandbox_download.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock::cluster {
namespace {

constexpr int arrival_lanes = 4;
// The sender announces each move. Polling etcd only covers announcements that were lost.
constexpr int looks_per_lease = 3;

}  // namespace

InboundMoves::InboundMoves(Context& context, const Ledger& ledger, Shipper& shipper,
                           MigrationGate& gate)
    : context_(context),
      ledger_(ledger),
      shipper_(shipper),
      gate_(gate),
      lanes_(context.services.runtime.io, arrival_lanes),
      changed_(context.services.runtime.io) {}

void InboundMoves::start() {
  has_started_ = true;
  changed_.notify();
  context_.repeat("looking for arrivals", Duration(context_.settings.lease) / looks_per_lease,
                  [this] { return look(); });
}

Task<void> InboundMoves::look() {
  if (!has_started_) co_return;
  const std::vector<std::string> ids =
      co_await context_.ids_in(key::arriving_at(context_.settings.name));
  std::erase_if(pending_, [&](const auto& entry) {
    return !entry.second.is_running && !std::ranges::binary_search(ids, entry.first);
  });
  for (const std::string& id : ids) {
    pending_.try_emplace(id);
    if (queued_.insert(id).second) spawn(context_.services.runtime.io, fetch_when_lane_free(id));
  }
}

Task<void> InboundMoves::fetch_when_lane_free(std::string sandbox) {
  const Semaphore::Guard lane = co_await lanes_.acquire();
  if (pending_.contains(sandbox)) co_await error_from(await(sandbox));
  queued_.erase(sandbox);
}

Task<void> InboundMoves::await(std::string sandbox) {
  co_await changed_.until([this] { return has_started_; });
  if (!std::exchange(pending_[sandbox].is_running, true)) {
    spawn(context_.services.runtime.io, run_attempt(sandbox));
  }
  co_await changed_.until(
      [&] { return !pending_.contains(sandbox) || !pending_.at(sandbox).is_running; });
  if (const auto left = pending_.find(sandbox); left != pending_.end() && left->second.error) {
    throw Failure(Errc::service_unavailable,
                  sandbox + " has not arrived on " + context_.settings.name + ": " +
                      left->second.error->message,
                  {{"node", context_.settings.name}});
  }
}

Task<void> InboundMoves::run_attempt(std::string sandbox) {
  const std::optional<Error> error = co_await error_from(settle(sandbox));
  if (!error) {
    pending_.erase(sandbox);
  } else if (std::exchange(pending_[sandbox], {false, error}).error != error) {
    spdlog::warn("fetching {} will be tried again: {}", sandbox, error->message);
  }
  changed_.notify();
}

Task<void> InboundMoves::settle(std::string sandbox) {
  const KeyedMutex::Lock lock = co_await context_.move_locks.lock(sandbox);
  const std::optional<OwnerEntry> owner_entry = co_await context_.owner_entry_of(sandbox);
  if (!owner_entry || owner_entry->owner.node != context_.settings.name) co_return;
  if (owner_entry->owner.state == OwnershipState::arriving) co_await take_in(*owner_entry);
  if (owner_entry->owner.state == OwnershipState::expired) co_await purge(*owner_entry);
}

Task<void> InboundMoves::take_in(OwnerEntry owner_entry) {
  const NodeServices& services = context_.services;
  const std::string& id = owner_entry.sandbox;
  {
    const MigrationGate::Pass closed = co_await gate_.close(id);
    if (co_await context_.epoch_of(id) != owner_entry.owner.epoch) {
      const Shipper::Seal seal = co_await shipper_.seal(id);
      co_await SandboxDownload(context_, ledger_, owner_entry).run();
      spdlog::info("{} has arrived from {}", id, owner_entry.owner.from);
    }
    co_await context_.chain_transfer.reopen(id);
    shipper_.note_change(id);
  }
  // A template build's sandbox is useless here: the build was lost with the previous node.
  if (owner_entry.owner.tenant == builder_tenant &&
      (co_await services.read<Sandbox>(id)).exists()) {
    co_await services.delete_sandbox(id);
  }
  OwnerRecord held = owner_entry.owner;
  held.state = OwnershipState::held;
  held.is_lost = false;
  co_await context_.amend(owner_entry, held);
}

Task<void> InboundMoves::clear_away(std::string sandbox) {
  const KeyedMutex::Lock lock = co_await context_.move_locks.lock(sandbox);
  if (co_await context_.epoch_of(sandbox) != 0) co_return shipper_.note_change(sandbox);
  const std::optional<OwnerEntry> owner_entry = co_await context_.owner_entry_of(sandbox);
  if (!owner_entry || owner_entry->owner.node != context_.settings.name) {
    co_return co_await remove_remains(context_, ledger_, sandbox);
  }
  if (owner_entry->owner.state == OwnershipState::arriving) co_return;

  // Either retention removed it or its create never committed, or the local disk has lost it.
  const bool is_forgotten =
      owner_entry->owner.state == OwnershipState::held &&
      (co_await ledger_.read(sandbox)).manifest.links == 0 &&
      !(co_await context_.objects.list(context_.objects_of(sandbox) + object::current)).empty();
  if (!is_forgotten) co_return co_await purge(*owner_entry);
  co_await context_.amend(*owner_entry,
                          passed_to(owner_entry->owner.node, owner_entry->owner, true));
}

// Marks the record `expired` first, so that no node restores a half-removed upload.
Task<void> InboundMoves::purge(OwnerEntry owner_entry) {
  const Shipper::Seal seal = co_await shipper_.seal(owner_entry.sandbox);
  if (owner_entry.owner.state != OwnershipState::expired) {
    OwnerRecord expired = owner_entry.owner;
    expired.state = OwnershipState::expired;
    owner_entry = co_await context_.amend(owner_entry, expired);
  }
  const std::vector<std::string> names =
      co_await context_.objects.list(context_.objects_of(owner_entry.sandbox));
  co_await for_each_concurrently(names.size(), arrival_lanes, [&](std::size_t index) {
    return context_.objects.remove(names[index]);
  });
  co_await context_.folder_store.keep_only(holder_of(context_, owner_entry), {});
  co_await context_.amend(owner_entry, std::nullopt);
  co_await remove_remains(context_, ledger_, owner_entry.sandbox);
}

std::optional<Error> InboundMoves::trouble() const {
  for (const auto& [id, attempt] : pending_) {
    if (attempt.error) return attempt.error;
  }
  return std::nullopt;
}

}  // namespace airlock::cluster
