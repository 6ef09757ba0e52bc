#include "cluster/routing/locator.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* holds_verb = "holds";
constexpr std::chrono::seconds holds_timeout{5};
constexpr std::chrono::seconds move_timeout{25};
constexpr std::size_t remembered_owners_max = 100'000;

bool leads_to_a_sandbox(std::string_view id) {
  return is_id(id, id_prefix::sandbox) || is_id(id, id_prefix::operation) ||
         is_id(id, id_prefix::snapshot) || is_session_id(id);
}

}  // namespace

Locator::Locator(Context& context, Roster& roster, MigrationGate& gate, InboundMoves& inbound_moves,
                 const Membership& membership)
    : context_(context),
      roster_(roster),
      gate_(gate),
      inbound_moves_(inbound_moves),
      membership_(membership) {
  context.peers.serve(holds_verb, [this](Json id) -> Task<Json> {
    co_return !(co_await sandbox_here(id.get<std::string>())).empty();
  });
}

Task<Node::OwnerLocation> Locator::locate(std::string id, bool afresh) {
  if (!leads_to_a_sandbox(id)) co_return Node::OwnerLocation{};
  for (;; afresh = true) {
    if (std::optional<Node::OwnerLocation> location = co_await look(id, afresh))
      co_return std::move(*location);
  }
}

Task<Node::RequestGuard> Locator::guard_request(std::string sandbox) {
  Node::OwnerLocation location = co_await locate(sandbox, true);
  if (location.request_guard) co_return std::move(location.request_guard);
  if (!location.elsewhere) throw Failure(Errc::not_found, "there is no sandbox " + sandbox);
  throw Failure(Errc::service_unavailable, sandbox + " has moved to another node; try again");
}

Task<std::optional<Node::OwnerLocation>> Locator::look(std::string id, bool afresh) {
  const std::uint64_t openings = gate_.openings();
  if (const std::string sandbox = co_await sandbox_here(id); !sandbox.empty()) {
    if (membership_.is_fenced()) {
      throw Failure(Errc::service_unavailable,
                    "the node " + context_.settings.name +
                        " has lost touch with etcd, and its sandboxes stand still");
    }
    if (gate_.is_closed(sandbox)) co_await wait_briefly(gate_.until_open(sandbox), sandbox);
    if (gate_.openings() != openings) co_return std::nullopt;
    co_return Node::OwnerLocation{.sandbox = sandbox, .request_guard = gate_.enter(sandbox)};
  }

  if (const auto known = owners_.find(routing_key(id)); known != owners_.end() && !afresh) {
    const auto member = roster_.members().find(known->second);
    if (member != roster_.members().end() && member->second.offer)
      co_return Node::OwnerLocation{member->second};
  }
  const std::optional<OwnerEntry> owner_entry = co_await owner_entry_for(id);
  if (!owner_entry || owner_entry->owner.state == OwnershipState::expired)
    co_return Node::OwnerLocation{};
  if (owner_entry->owner.node != context_.settings.name) {
    if (owners_.size() >= remembered_owners_max) owners_.clear();
    owners_[std::string(routing_key(id))] = owner_entry->owner.node;
    co_return Node::OwnerLocation{
        co_await roster_.member(owner_entry->owner.node, Errc::service_unavailable)};
  }
  if (owner_entry->owner.state == OwnershipState::arriving) {
    co_await wait_briefly(inbound_moves_.await(owner_entry->sandbox), owner_entry->sandbox);
    co_return std::nullopt;
  }
  if (gate_.is_closed(owner_entry->sandbox))
    co_await wait_briefly(gate_.until_open(owner_entry->sandbox), owner_entry->sandbox);
  if (gate_.openings() != openings) co_return std::nullopt;
  co_return Node::OwnerLocation{};
}

Task<std::string> Locator::sandbox_here(std::string id) const {
  const NodeServices& services = context_.services;
  if (id.starts_with(id_prefix::sandbox)) {
    co_return (co_await services.read<Sandbox>(id)).phase != SandboxPhase::absent ? id : "";
  }
  if (id.starts_with(id_prefix::operation))
    co_return (co_await services.read<Operation>(id)).sandbox;
  if (is_session_id(id)) co_return (co_await services.read<Session>(id)).sandbox;
  const std::optional<Snapshot> snapshot =
      co_await services.on_pool([&] { return services.views.snapshot(id); });
  co_return snapshot ? snapshot->sandbox : "";
}

Task<std::optional<OwnerEntry>> Locator::owner_entry_for(std::string id) {
  if (id.starts_with(id_prefix::sandbox)) co_return co_await context_.owner_entry_of(id);
  std::vector<OwnerEntry> owner_entries;
  std::ranges::transform(co_await context_.coordinator.list(key::owners_near(id)),
                         std::back_inserter(owner_entries), owner_entry_in);
  if (owner_entries.empty()) co_return std::nullopt;
  if (owner_entries.size() == 1) co_return owner_entries.front();

  // A routing key has 32 bits, so among many sandboxes some share one.
  std::optional<Error> trouble;
  for (const OwnerEntry& owner_entry : owner_entries) {
    if (owner_entry.owner.node == context_.settings.name) continue;
    Json holds = false;
    const auto ask = [&]() -> Task<void> {
      const Member owner =
          co_await roster_.member(owner_entry.owner.node, Errc::service_unavailable);
      holds = co_await context_.peers.call(owner, holds_verb, id, holds_timeout);
    };
    if (const std::optional<Error> error = co_await error_from(ask())) trouble = error;
    if (holds.get<bool>()) co_return owner_entry;
  }
  for (const OwnerEntry& owner_entry : owner_entries) {
    if (owner_entry.owner.state == OwnershipState::arriving) co_return owner_entry;
  }
  if (trouble) throw Failure(*trouble);
  const auto own =
      std::ranges::find(owner_entries, context_.settings.name,
                        [](const OwnerEntry& owner_entry) { return owner_entry.owner.node; });
  co_return own != owner_entries.end() ? std::optional(*own) : std::nullopt;
}

Task<void> Locator::wait_briefly(Task<void> change, std::string sandbox) const {
  return context_.clock.within(
      move_timeout, std::move(change),
      {Errc::service_unavailable, sandbox + " is moving between nodes; try again"});
}

}  // namespace airlock::cluster
