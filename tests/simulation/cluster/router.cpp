#include "tests/simulation/cluster/router.hpp"

namespace airlock::simulation {
namespace {

constexpr int hops_max = 4;

}  // namespace

std::vector<const Views*> Router::views() const {
  std::vector<const Views*> all;
  all.reserve(fleet_.nodes.size());
  for (const FleetNode& node : fleet_.nodes) all.push_back(&node.computer.views);
  return all;
}

void Router::call(Route route, Work work) {
  if (FleetNode* node = fleet_.any_that_listens()) {
    node->life->server.call(receive(*node, {std::move(route), std::move(work)}));
  }
}

void Router::pass_on(const FleetNode& from, FleetNode& to, Passage passage) {
  if (++passage.hops > hops_max) throw Failure(Errc::service_unavailable, "too many hops");
  fleet_.world.note("a request is passed on", to.name());
  fleet_.network.send(from.name(), to.name(), [this, &to, passage] {
    if (to.listens()) to.life->server.call(receive(to, passage));
  });
}

Task<cluster::Node::OwnerLocation> Router::location_for(cluster::Node& node, Passage passage) {
  const Route& route = passage.route;
  const bool was_passed_on = passage.hops > 0;
  if (route.needs_room) co_await node.find_room_for(route.id);
  if (!route.id.empty()) co_return co_await node.locate(route.id, was_passed_on);
  if (was_passed_on) co_return cluster::Node::OwnerLocation{};
  co_return cluster::Node::OwnerLocation{node.place(tenant, "seed", std::nullopt)};
}

Task<void> Router::receive(FleetNode& node, Passage passage) {
  cluster::Node& part = *node.life->node;
  const Core& core = *node.life->server.core;
  Passage steered = passage;
  if (passage.route.creates) {
    const std::string stream = core.sandboxes().key_stream({tenant}, passage.route.key);
    if (const auto made = co_await part.sandbox_of_key(stream)) steered.route.id = *made;
  }
  cluster::Node::OwnerLocation location = co_await location_for(part, steered);
  if (location.elsewhere) co_return pass_on(node, fleet_.named(location.elsewhere->name), passage);
  if (!passage.route.only_follows || location.sandbox.empty())
    co_return co_await serve(core, passage);
  location.request_guard.reset();
  co_await follow(node, location.sandbox, passage);
}

Task<void> Router::serve(const Core& core, Passage passage) {
  const std::string& id = passage.route.id;
  const std::optional<Error> error = co_await error_from(passage.work(core));
  fleet_.world.require(error != no_such_sandbox(id) || chronicle_.tells_of_deleting(id),
                       "a sandbox that exists is found", id);
  if (error) throw Failure(*error);
}

Task<void> Router::follow(FleetNode& node, std::string sandbox, Passage passage) {
  const auto start_over_after_a_move = [&]() -> Task<void> {
    co_await node.life->node->departure_of(sandbox);
    fleet_.world.note("a move cuts a stream", sandbox);
    call(passage.route, passage.work);
  };
  co_await either(passage.work(*node.life->server.core), start_over_after_a_move());
}

}  // namespace airlock::simulation
