#include "cluster/migration/inbound_moves.hpp"

#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "cluster/migration/sandbox_download.hpp"
#include "images/catalog/template_catalog.hpp"

namespace airlock::cluster {
namespace {

constexpr int arrival_lanes = 4;
// Whoever gives this node a sandbox says so. Looking is for when that word is lost.
constexpr int looks_per_lease = 3;

}  // namespace

Arrivals::Arrivals(Context& context, const Ledger& ledger, Shipper& shipper, Doors& doors)
    : context_(context),
      ledger_(ledger),
      shipper_(shipper),
      doors_(doors),
      lanes_(context.services.runtime.io, arrival_lanes),
      changed_(context.services.runtime.io) {}

void Arrivals::start() {
  has_started_ = true;
  changed_.notify();
  context_.repeat("looking for arrivals", Duration(context_.settings.lease) / looks_per_lease,
                  [this] { return look(); });
}

Task<void> Arrivals::look() {
  if (!has_started_) co_return;
  const std::vector<std::string> ids =
      co_await context_.ids_in(key::arriving_at(context_.settings.name));
  std::erase_if(pending_, [&](const auto& entry) {
    return !entry.second.is_running && !std::ranges::binary_search(ids, entry.first);
  });
  for (const std::string& id : ids) {
    pending_.try_emplace(id);
    if (queued_.insert(id).second) spawn(context_.services.runtime.io, begin_in_turn(id));
  }
}

Task<void> Arrivals::begin_in_turn(std::string sandbox) {
  const Semaphore::Guard lane = co_await lanes_.acquire();
  if (pending_.contains(sandbox)) co_await error_from(await(sandbox));
  queued_.erase(sandbox);
}

Task<void> Arrivals::await(std::string sandbox) {
  co_await changed_.until([this] { return has_started_; });
  if (!std::exchange(pending_[sandbox].is_running, true)) {
    spawn(context_.services.runtime.io, run_attempt(sandbox));
  }
  co_await changed_.until(
      [&] { return !pending_.contains(sandbox) || !pending_.at(sandbox).is_running; });
  if (const auto left = pending_.find(sandbox); left != pending_.end() && left->second.error) {
    throw Failure(Errc::service_unavailable, sandbox + " has not arrived on " +
                                                 context_.settings.name + ": " +
                                                 left->second.error->message);
  }
}

Task<void> Arrivals::run_attempt(std::string sandbox) {
  const std::optional<Error> error = co_await error_from(settle(sandbox));
  if (!error) {
    pending_.erase(sandbox);
  } else if (std::exchange(pending_[sandbox], {false, error}).error != error) {
    spdlog::warn("fetching {} will be tried again: {}", sandbox, error->message);
  }
  changed_.notify();
}

Task<void> Arrivals::settle(std::string sandbox) {
  const Turns::Turn turn = co_await context_.comings_and_goings.take(sandbox);
  const std::optional<Title> title = co_await context_.title_of(sandbox);
  if (!title || title->owner.node != context_.settings.name) co_return;
  if (title->owner.state == Tenure::arriving) co_await take_in(*title);
  if (title->owner.state == Tenure::expired) co_await purge(*title);
}

Task<void> Arrivals::take_in(Title title) {
  const Services& services = context_.services;
  const std::string& id = title.sandbox;
  {
    const Doors::Pass shut = co_await doors_.shut(id);
    if (co_await context_.epoch_of(id) != title.owner.epoch) {
      const Shipper::Seal seal = co_await shipper_.seal(id);
      co_await Download(context_, ledger_, title).run();
      spdlog::info("{} has arrived from {}", id, title.owner.from);
    }
    co_await context_.custody.reopen(id);
  }
  // The build that it served has gone with its node.
  if (title.owner.tenant == builder_tenant && (co_await services.read<Sandbox>(id)).exists()) {
    const OperationQueued removal{services.new_id_within(id, id_prefix::operation),
                                  OperationKind::delete_sandbox};
    co_await services.entities.submit(id, RequestOperation{removal}, {});
  }
  OwnerRecord held = title.owner;
  held.state = Tenure::held;
  held.is_lost = false;
  co_await context_.amend(title, held);
}

Task<void> Arrivals::clear_away(std::string sandbox) {
  const Turns::Turn turn = co_await context_.comings_and_goings.take(sandbox);
  if (co_await context_.epoch_of(sandbox) != 0) co_return shipper_.note_change(sandbox);
  const std::optional<Title> title = co_await context_.title_of(sandbox);
  if (!title || title->owner.node != context_.settings.name) {
    co_return co_await remove_remains(context_, ledger_, sandbox);
  }
  if (title->owner.state == Tenure::arriving) co_return;

  // Retention has removed it, or its create never committed. Or else the disk has forgotten it.
  const bool is_forgotten =
      title->owner.state == Tenure::held && (co_await ledger_.read(sandbox)).manifest.links == 0 &&
      !(co_await context_.objects.list(context_.objects_of(sandbox) + object::current)).empty();
  if (!is_forgotten) co_return co_await purge(*title);
  co_await context_.amend(*title, passed_to(title->owner.node, title->owner, true));
}

// Marked first, so that nobody takes half an upload for a sandbox to bring back.
Task<void> Arrivals::purge(Title title) {
  const Shipper::Seal seal = co_await shipper_.seal(title.sandbox);
  if (title.owner.state != Tenure::expired) {
    OwnerRecord expired = title.owner;
    expired.state = Tenure::expired;
    title = co_await context_.amend(title, expired);
  }
  const std::vector<std::string> names =
      co_await context_.objects.list(context_.objects_of(title.sandbox));
  co_await in_lanes(names.size(), arrival_lanes,
                    [&](std::size_t index) { return context_.objects.remove(names[index]); });
  co_await context_.shelf.keep_only(holder_of(context_, title), {});
  co_await context_.amend(title, std::nullopt);
  co_await remove_remains(context_, ledger_, title.sandbox);
}

std::optional<Error> Arrivals::trouble() const {
  for (const auto& [id, attempt] : pending_) {
    if (attempt.error) return attempt.error;
  }
  return std::nullopt;
}

}  // namespace airlock::cluster
