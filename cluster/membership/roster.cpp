#include "cluster/membership/roster.hpp"

namespace airlock::cluster {

void Roster::start() {
  if (context_.format < cluster_format::newest) {
    context_.repeat("raising the cluster's format", retry_delay,
                    [this] { return raise_format_if_due(); });
  }
  for (Mirror* mirror : {&records_, &offers_}) {
    context_.repeat("watching the nodes", retry_delay, [this, mirror] { return follow(*mirror); });
  }
}

// Every node tries, and asks etcd only once its own copy says that the format can rise.
Task<void> Roster::raise_format_if_due() const {
  const auto reads_newer = [this](const auto& entry) {
    return entry.second.max_format > context_.format;
  };
  if (context_.format < cluster_format::newest && std::ranges::all_of(members_, reads_newer)) {
    co_await raise_format(context_.coordinator);
  }
}

Task<void> Roster::refresh() {
  const Outcome outcome =
      co_await context_.coordinator.take({.reads = {{key::nodes, true}, {key::alive, true}}});
  std::set<std::string> names;
  const auto replace = [&](Mirror& mirror, const std::vector<Entry>& found) {
    if (outcome.revision <= mirror.revision) return;
    mirror.revision = outcome.revision;
    for (const auto& [name, entry] : std::exchange(mirror.entries, {})) names.insert(name);
    for (const Entry& entry : found) {
      mirror.entries[*names.insert(key::last_part(entry.key)).first] = entry;
    }
  };
  replace(records_, outcome.found[0]);
  replace(offers_, outcome.found[1]);
  for (const std::string& name : names) derive(name);
}

Task<void> Roster::follow(Mirror& mirror) {
  co_await refresh();
  for (;;) {
    const std::vector<Entry> changes =
        co_await context_.coordinator.next_changes(mirror.prefix, mirror.revision);
    const Revision known = mirror.revision;  // A refresh may be newer than `changes`.
    for (const Entry& change : changes) {
      if (change.revision <= known) continue;
      mirror.revision = change.revision;
      const std::string name = key::last_part(change.key);
      mirror.entries[name] = change;
      if (change.is_removed) mirror.entries.erase(name);
      derive(name);
    }
  }
}

void Roster::derive(const std::string& name) {
  const auto stored = records_.entries.find(name);
  if (stored == records_.entries.end()) {
    enrolled_.erase(name);
    members_.erase(name);
    return;
  }
  if (stored->second.key == format_mark_key) {
    context_.format = format_in_mark(stored->second);
    context_.chain_transfer.allow_text_apart(context_.format >= cluster_format::text_apart);
    return;
  }
  const auto record = decode_record<NodeRecord>(stored->second);
  const Enrolled before = std::exchange(enrolled_[name], {record, stored->second.revision});
  if (before.generation != stored->second.revision)
    context_.peers.drop_idle_connections(record.url);
  if (record.is_lost) {
    members_.erase(name);
    return;
  }
  Member& member = members_[name] = {name, record.url, std::nullopt, record.max_format};
  if (const auto offer = offers_.entries.find(name); offer != offers_.entries.end()) {
    member.offer = Json::parse(offer->second.value).get<Offer>();
  }
}

Task<Member> Roster::member(std::string name, Errc otherwise) {
  if (!members_.contains(name) || !members_.at(name).offer) co_await refresh();
  if (members_.contains(name)) co_return members_.at(name);
  throw Failure(otherwise,
                enrolled_.contains(name)
                    ? "the node " + name + " was lost, and others are taking its sandboxes"
                    : "there is no node " + name);
}

}  // namespace airlock::cluster
