#include "cluster/routing/locator.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* holds_verb = "holds";
constexpr std::chrono::seconds holds_patience{5};
constexpr std::chrono::seconds move_patience{25};
constexpr std::size_t remembered_owners_max = 100'000;

bool leads_to_a_sandbox(std::string_view id) {
  return is_id(id, id_prefix::sandbox) || is_id(id, id_prefix::operation) ||
         is_id(id, id_prefix::snapshot) || is_session_id(id);
}

}  // namespace

Locator::Locator(Context& context, Roster& roster, Doors& doors, Arrivals& arrivals,
                 const Membership& membership)
    : context_(context),
      roster_(roster),
      doors_(doors),
      arrivals_(arrivals),
      membership_(membership) {
  context.peers.serve(holds_verb, [this](Json id) -> Task<Json> {
    co_return !(co_await sandbox_here(id.get<std::string>())).empty();
  });
}

Task<Node::Lead> Locator::locate(std::string id, bool afresh) {
  if (!leads_to_a_sandbox(id)) co_return Node::Lead{};
  for (;; afresh = true) {
    if (std::optional<Node::Lead> lead = co_await look(id, afresh)) co_return std::move(*lead);
  }
}

Task<Node::Visit> Locator::visit(std::string sandbox) {
  Node::Lead lead = co_await locate(sandbox, true);
  if (lead.visit) co_return std::move(lead.visit);
  if (!lead.elsewhere) throw Failure(Errc::not_found, "there is no sandbox " + sandbox);
  throw Failure(Errc::service_unavailable, sandbox + " has moved to another node; try again");
}

Task<std::optional<Node::Lead>> Locator::look(std::string id, bool afresh) {
  const std::uint64_t openings = doors_.openings();
  if (const std::string sandbox = co_await sandbox_here(id); !sandbox.empty()) {
    if (membership_.is_fenced()) {
      throw Failure(Errc::service_unavailable,
                    "the node " + context_.settings.name +
                        " has lost touch with etcd, and its sandboxes stand still");
    }
    if (doors_.is_shut(sandbox)) co_await wait_briefly(doors_.until_open(sandbox), sandbox);
    if (doors_.openings() != openings) co_return std::nullopt;
    co_return Node::Lead{.sandbox = sandbox, .visit = doors_.enter(sandbox)};
  }

  if (const auto known = owners_.find(routing_key(id)); known != owners_.end() && !afresh) {
    const auto member = roster_.members().find(known->second);
    if (member != roster_.members().end() && member->second.offer)
      co_return Node::Lead{member->second};
  }
  const std::optional<Title> title = co_await title_for(id);
  if (!title || title->owner.state == Tenure::expired) co_return Node::Lead{};
  if (title->owner.node != context_.settings.name) {
    if (owners_.size() >= remembered_owners_max) owners_.clear();
    owners_[std::string(routing_key(id))] = title->owner.node;
    co_return Node::Lead{co_await roster_.member(title->owner.node, Errc::service_unavailable)};
  }
  if (title->owner.state == Tenure::arriving) {
    co_await wait_briefly(arrivals_.await(title->sandbox), title->sandbox);
    co_return std::nullopt;
  }
  if (doors_.is_shut(title->sandbox))
    co_await wait_briefly(doors_.until_open(title->sandbox), title->sandbox);
  if (doors_.openings() != openings) co_return std::nullopt;
  co_return Node::Lead{};
}

Task<std::string> Locator::sandbox_here(std::string id) const {
  const Services& services = context_.services;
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

Task<std::optional<Title>> Locator::title_for(std::string id) {
  if (id.starts_with(id_prefix::sandbox)) co_return co_await context_.title_of(id);
  std::vector<Title> titles;
  std::ranges::transform(co_await context_.coordinator.list(key::owners_near(id)),
                         std::back_inserter(titles), title_in);
  if (titles.empty()) co_return std::nullopt;
  if (titles.size() == 1) co_return titles.front();

  // A routing key has 32 bits, so among many sandboxes some share one.
  std::optional<Error> trouble;
  for (const Title& title : titles) {
    if (title.owner.node == context_.settings.name) continue;
    Json holds = false;
    const auto ask = [&]() -> Task<void> {
      const Member owner = co_await roster_.member(title.owner.node, Errc::service_unavailable);
      holds = co_await context_.peers.call(owner, holds_verb, id, holds_patience);
    };
    if (const std::optional<Error> error = co_await error_from(ask())) trouble = error;
    if (holds.get<bool>()) co_return title;
  }
  for (const Title& title : titles) {
    if (title.owner.state == Tenure::arriving) co_return title;
  }
  if (trouble) throw Failure(*trouble);
  const auto own = std::ranges::find(titles, context_.settings.name,
                                     [](const Title& title) { return title.owner.node; });
  co_return own != titles.end() ? std::optional(*own) : std::nullopt;
}

Task<void> Locator::wait_briefly(Task<void> change, std::string sandbox) const {
  return context_.clock.within(
      move_patience, std::move(change),
      {Errc::service_unavailable, sandbox + " is moving between nodes; try again"});
}

}  // namespace airlock::cluster
