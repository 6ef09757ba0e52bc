#include "tests/simulation/cluster/fleet.hpp"

#include "cluster/membership/identity.hpp"
#include "cluster/records.hpp"

namespace airlock::simulation {
namespace {

constexpr std::size_t key_bytes = 32;
constexpr Duration restart_delay = 5s;

RandomSource dice_of(World& world) {
  return [&world](std::size_t count) { return world.dice.bytes(count); };
}

Task<void> answer_peer(const FakePeers& peers, std::string verb, Json arguments,
                       Network::Reply reply) {
  Json answer;
  const auto ask = [&]() -> Task<void> { answer = co_await peers.answer(verb, arguments); };
  const std::optional<Error> error = co_await error_from(ask());
  using Outcome = Result<std::any>;
  reply(error ? Outcome(std::in_place_type<Error>, *error)
              : Outcome(std::in_place_type<std::any>, std::make_any<Json>(answer)));
}

}  // namespace

Task<Json> FakePeers::call(cluster::Member node, std::string verb, Json arguments,
                           Duration timeout) {
  site_.world.trace(site_.name + " asks " + node.name, verb + ' ' + to_text(arguments));
  const auto serve = [&target = fleet_.named(node.name), verb, arguments](Network::Reply reply) {
    if (target.listens()) {
      spawn(target.life->server.runtime.io,
            answer_peer(target.life->peers, verb, arguments, std::move(reply)));
    } else {
      reply(Result<std::any>(std::in_place_type<Error>,
                             Error{Errc::service_unavailable, target.name() + " is down"}));
    }
  };
  co_return std::any_cast<Json>(co_await fleet_.network.exchange(site_, node.name, timeout, serve));
}

FleetNode::Life::Life(FleetNode& home, Fleet& fleet)
    : server(home.computer),
      peers(fleet, home.computer.site),
      folder_store(server.runtime, home.coordinator, home.objects,
                   home.computer.data.cluster() / "shelf", dice_of(fleet.world)),
      bridge(home.computer, folder_store) {}

FleetNode::FleetNode(Fleet& fleet, const std::string& name, const Path& folder)
    : computer(fleet.world, name, folder / name, fleet.history),
      coordinator(computer.site, fleet.network, fleet.etcd),
      objects(computer.site, fleet.network, fleet.bucket),
      fleet_(fleet) {
  objects.is_given_up = [&fleet, name] {
    const auto found = cluster::only_entry(fleet.etcd.read({cluster::key::nodes + name}));
    return !found || cluster::decode_record<cluster::NodeRecord>(*found).is_lost;
  };
}

void FleetNode::start() {
  if (life) return;
  fleet_.world.trace("START", name());
  const DataDirectory& data = computer.data;
  if (!exists(data.root())) {
    std::ignore = data.claim();
    replace_file(data.root() / "key", fleet_.world.dice.bytes(key_bytes));
  }
  life.emplace(*this, fleet_);
  spawn(life->server.runtime.io, exit_after(serve()));
}

// In the order of `airlock serve`.
Task<void> FleetNode::serve() {
  Server& server = life->server;
  co_await cluster::agree_on_identity(server.runtime, coordinator, computer.data, name(),
                                      dice_of(fleet_.world));
  server.open_core(fleet_.core_settings);
  cluster::NodeSettings settings = fleet_.node_settings;
  settings.name = name();
  settings.url = "http://" + name();
  cluster::Node& node =
      life->node.emplace(cluster::NodeSurroundings{*server.core, coordinator, objects, life->bridge,
                                                   life->peers, fence},
                         settings);
  co_await node.join();
  co_await server.core->recover();
  life->listens = true;
  co_await node.start();
  server.serving = true;
  co_await node.expulsion();
  fleet_.world.note("a running node is expelled", name());
}

Task<void> FleetNode::exit_after(Task<void> task) {
  const std::optional<Error> error = co_await error_from(std::move(task));
  fleet_.world.trace(name() + " EXITS", error ? error->message : "");
  life->server.exited = true;
}

Task<void> FleetNode::leave(bool suspend) {
  co_await life->server.core->drain(suspend);
  co_await life->node->leave();
}

void FleetNode::shut_down(bool suspend) {
  if (!life || !life->server.serving || std::exchange(life->server.draining, true)) return;
  fleet_.world.note("a node shuts down", name());
  spawn(life->server.runtime.io, exit_after(leave(suspend)));
}

void FleetNode::cut_power() {
  kill();
  computer.host.kill_all();
  fence.reboot();
}

void FleetNode::lose_disk() {
  cut_power();
  ++disks_lost;
  computer.store.synced.entries.clear();
  std::erase_if(computer.host.folders, [this](const auto& entry) {
    return entry.first.parent_path() != computer.data.images();
  });
  remove_path(computer.data.root());
}

bool FleetNode::step() {
  if (life && (life->server.exited || computer.store.crashed_in_write)) {
    kill();
    fleet_.world.schedule(restart_delay, [this] { start(); });
  }
  return life && stalled_until <= fleet_.world.now() && life->server.step();
}

Fleet::Fleet(World& outside, const Path& folder) : world(outside) {
  for (const char* name : {"alpha", "beta", "gamma"}) nodes.emplace_back(*this, name, folder);
  etcd.on_change = [this](const cluster::Entry& /*change*/) {
    for (const FleetNode& node : nodes) node.computer.site.notify();
  };
}

FleetNode& Fleet::named(const std::string& name) {
  const auto found = std::ranges::find(nodes, name, &FleetNode::name);
  if (found == nodes.end()) throw Failure(Errc::internal, "there is no node " + name);
  return *found;
}

FleetNode* Fleet::any_that_listens() {
  const std::size_t first = world.dice.below(nodes.size());
  for (std::size_t lock = 0; lock < nodes.size(); ++lock) {
    if (FleetNode& node = nodes[(first + lock) % nodes.size()]; node.listens()) return &node;
  }
  return nullptr;
}

bool Fleet::step() {
  if (world.dice.one_in(16)) favourite = world.dice.below(nodes.size());
  for (std::size_t lock = 0; lock < nodes.size(); ++lock, ++favourite) {
    if (nodes[favourite % nodes.size()].step()) return true;
  }
  return false;
}

}  // namespace airlock::simulation
