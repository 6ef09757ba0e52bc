#include "tests/simulation/cluster/chronicle.hpp"

namespace airlock::simulation {

Chronicle::Chronicle(Fleet& fleet) : fleet_(fleet), world_(fleet.world) {
  for (FleetNode& node : fleet.nodes) {
    node.computer.store.on_record = [this, &node](const Record& record) { enter(node, record); };
  }
}

void Chronicle::enter(const FleetNode& node, const Record& record) {
  const Json stored = Json::parse(record.bytes);
  const Entry entry{stored.at("link"), stored.at("type"), &node, node.disks_lost};
  const std::string sandbox = stored.at("sandbox");
  if (!entries_[sandbox].emplace(to_hex(record.hash), entry).second) return;

  if (entry.type == SandboxMoved::type) note_move(record.event());
  if (entry.type == SideBranchFound::type) world_.note("a side branch is recorded", sandbox);
  // E2B's requests do not find a sandbox once its deletion has begun.
  if (entry.type == TransitionBegan::type && stored.at("data").at("state") == "deleting") {
    deleted_.insert(sandbox);
  }
  const std::string key = stored.at("request_id");
  if (entry.type == SandboxCreated::type && !key.empty()) {
    world_.require(sandboxes_by_key_.emplace(key, sandbox).first->second == sandbox,
                   "an idempotency key makes one sandbox", key);
  }
}

void Chronicle::note_move(const Event& event) {
  const auto moved = event.data.get<SandboxMoved>();
  if (!moved.loss) return world_.note("a sandbox moves", event.sandbox);
  const Loss& loss = *moved.loss;
  world_.require(excused_.contains(loss.node), "only a node that is given up loses anything",
                 event.sandbox);
  fleet_.history.rewind(event.sandbox);
  // Its key went with its history, and may be used again.
  if (loss.after_link == 0) {
    std::erase_if(sandboxes_by_key_, [&](const auto& one) { return one.second == event.sandbox; });
  }
  if (loss.kept_memory) return world_.note("a lost sandbox keeps its memory", event.sandbox);
  if (loss.disk_from) return world_.note("a lost sandbox keeps an earlier disk", event.sandbox);
  world_.note(
      loss.after_time ? "a lost sandbox keeps only history" : "a lost sandbox keeps nothing",
      event.sandbox);
}

std::vector<std::string> Chronicle::sandboxes() const {
  std::vector<std::string> ids;
  ids.reserve(entries_.size());
  for (const auto& [id, entries] : entries_) ids.push_back(id);
  return ids;
}

void Chronicle::check(const std::string& sandbox, const std::vector<Record>& chain) const {
  std::set<std::string> kept;
  std::set<std::string> set_aside;
  std::uint64_t first_lost = UINT64_MAX;
  for (const Record& record : chain) {
    kept.insert(to_hex(record.hash));
    const Event event = record.event();
    if (event.type == SideBranchFound::type) {
      for (const ChainLink& link : event.data.get<SideBranchFound>().events) {
        set_aside.insert(link.hash);
        world_.require(entries_.at(sandbox).contains(link.hash) && !kept.contains(link.hash),
                       "a side branch holds only lost events", sandbox);
      }
    } else if (event.type == SandboxMoved::type) {
      const std::optional<Loss> loss = event.data.get<SandboxMoved>().loss;
      if (loss) first_lost = std::min(first_lost, loss->after_link + 1);
    }
  }
  const auto& entries = entries_.at(sandbox);
  // A side branch can itself go with a disk.
  const bool may_lack_branches = std::ranges::any_of(entries, [&](const auto& one) {
    return one.second.type == SideBranchFound::type && !kept.contains(one.first);
  });
  for (const auto& [hash, entry] : entries) {
    if (kept.contains(hash)) continue;
    const std::string subject =
        sandbox + ", link " + std::to_string(entry.link) + " on " + entry.author->name();
    world_.require(entry.link >= first_lost && excused_.contains(entry.author->name()),
                   "the history owns up to every lost event", subject);
    if (entry.has_lost_its_disk() || may_lack_branches) continue;
    world_.require(set_aside.contains(hash), "a node that returns brings its events", subject);
  }
}

}  // namespace airlock::simulation
