#include "tests/simulation/cluster/fleet_checks.hpp"

#include "cluster/records.hpp"
#include "projections/projector.hpp"
#include "replay-tools/log_verifier.hpp"
#include "tests/simulation/checks.hpp"

namespace airlock::simulation {

FleetChecks::FleetChecks(Fleet& fleet, const Chronicle& chronicle)
    : fleet_(fleet), world_(fleet.world), chronicle_(chronicle) {
  for (FleetNode& node : fleet.nodes) {
    node.computer.host.on_launch = node.fence.on_thaw = [this] { no_sandbox_runs_twice(); };
  }
}

void FleetChecks::no_sandbox_runs_twice() const {
  std::set<std::string> seen;
  for (const FleetNode& node : fleet_.nodes) {
    const Computer& computer = node.computer;
    if (computer.site.is_frozen) continue;
    for (const auto& [path, folder] : computer.host.folders) {
      if (!folder.vm || path.parent_path() != computer.data.sandboxes()) continue;
      world_.require(seen.insert(path.filename()).second, "no sandbox has two unfrozen VMs",
                     path.native());
    }
  }
}

std::vector<std::string> FleetChecks::chains_on(const FleetNode& node) const {
  std::vector<std::string> ids;
  node.computer.store.synced.scan(log_key::heads, "", [&](std::string_view id, auto /*head*/) {
    ids.emplace_back(id);
    return true;
  });
  return ids;
}

void FleetChecks::owners() const {
  constexpr std::string_view one_owner = "a sandbox has one owner";
  std::map<std::string, std::string> holders;
  for (const FleetNode& node : fleet_.nodes) {
    for (const std::string& id : chains_on(node)) {
      world_.require(holders.emplace(id, node.name()).second, one_owner, id + " is in two logs");
    }
  }
  for (const cluster::Entry& entry : fleet_.etcd.read({"owners/", true})) {
    const auto holder = holders.extract(entry.key.substr(entry.key.rfind('/') + 1));
    world_.require(holder && holder.mapped() == cluster::owner_entry_in(entry).owner.node,
                   one_owner, "no log bears out " + entry.key);
  }
  for (const auto& [id, node] : holders) world_.require(false, one_owner, id + " has no record");
}

void FleetChecks::at_rest() const {
  for (const FleetNode& node : fleet_.nodes) {
    const bool serves = node.life && node.life->server.serving && !node.computer.site.is_frozen;
    world_.require(serves, "every node comes back", node.name());
    if (!serves) return;
    world_.require(node.life->server.calls_in_flight == 0, "every call is answered", node.name());
    Checks(node.computer).at_rest();
    for (const std::string& id : node.computer.views.live_sandbox_ids()) {
      const auto sandbox = node.computer.views.find<Sandbox>(id);
      const bool waits = sandbox.phase == SandboxPhase::suspended && sandbox.reason &&
                         sandbox.reason->code == name_of(Requester::move);
      world_.require(!waits || sandbox.suspended_while_paused, "what a move suspends is woken", id);
    }
  }
  owners();
}

void FleetChecks::history() const {
  std::set<std::string> found;
  for (FleetNode& node : fleet_.nodes) {
    Checks(node.computer).history();
    testing::MemoryStore& store = node.computer.store.synced;
    const EventLog log(store, project);
    const auto fault = replay::verify_log({store, log, node.computer.data}).fault;
    world_.require(!fault, "every log verifies", fault.value_or(""));
    for (const std::string& id : chains_on(node)) {
      chronicle_.check(id, log.read_chain(id));
      found.insert(id);
    }
  }
  for (const std::string& id : chronicle_.sandboxes()) {
    world_.require(found.contains(id), "no sandbox vanishes", id);
  }
}

void FleetChecks::no_files_are_stored() const {
  constexpr std::string_view lets_go = "a delete lets go of uploaded files";
  // The note of an upload that never began can reach etcd late. It goes with the history.
  for (const cluster::Entry& entry : fleet_.etcd.read({"files/", true})) {
    world_.require(entry.key.starts_with("files/loose/"), lets_go, entry.key);
  }
  for (const auto& [name, object] : fleet_.bucket) {
    world_.require(object.is_stray || !name.starts_with("files/"), lets_go, name);
  }
}

void FleetChecks::nothing_is_left() const {
  for (const FleetNode& node : fleet_.nodes) {
    Checks(node.computer).nothing_is_left();
    world_.require(chains_on(node).empty(), "retention removes every chain", node.name());
    const std::vector<std::string> output = list_folder(node.computer.data.root() / "output");
    world_.require(output.empty(), "no output is leaked", output.empty() ? "" : output.front());
  }
  for (const auto& [key, stored] : fleet_.etcd.entries) {
    world_.require(key == "cluster" || key.starts_with("nodes/") || key.starts_with("alive/"),
                   "nothing is left in etcd", key);
  }
  for (const auto& [name, object] : fleet_.bucket) {
    world_.require(object.is_stray, "nothing is left in S3", name);
  }
}

}  // namespace airlock::simulation
