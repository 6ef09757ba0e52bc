#include "cluster/blobs/file_ledger.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <span>

namespace airlock::cluster {
namespace {

// Each file takes two of a transaction's 128 reads, or two of its 128 changes.
constexpr std::size_t files_held_per_step = 64;

// With a slash in it, one holder's name could be a prefix of another's keys.
std::string holder_segment(const std::string& holder) {
  return boost::replace_all_copy(boost::replace_all_copy(holder, "%", "%25"), "/", "%2F");
}

std::string stored_file_key(const std::string& digest) { return "files/stored/" + digest; }
std::string file_holders_prefix(const std::string& digest) {
  return "files/holders/" + digest + '/';
}
std::string held_files_prefix(const std::string& holder) {
  return "files/held/" + holder_segment(holder) + '/';
}
std::string loose_objects_prefix(const std::string& holder) {
  return "files/loose/" + holder_segment(holder) + '/';
}

/// The two keys that record a hold on a file. Without a `value`, the changes remove them.
std::vector<Change> hold_changes(const std::string& holder, const std::string& digest,
                                 const std::optional<std::string>& value) {
  return {{file_holders_prefix(digest) + holder_segment(holder), value},
          {held_files_prefix(holder) + digest, value}};
}

std::string text_of_file_record(const FileLedger::Record& record) {
  return to_text({{"version", 1}, {"object", record.object}, {"is_damaged", record.is_damaged}});
}

FileLedger::Record file_record_in(const Entry& entry) {
  const Json stored = Json::parse(entry.value);
  require_known_version(entry.key + " in etcd", stored.at("version"), 1);
  return {stored.at("object"), stored.at("is_damaged")};
}

}  // namespace

Task<Outcome> FileLedger::take_as(Holder holder, Step step) {
  step.guards.push_back(holder.guard);
  Outcome outcome = co_await coordinator_.take(std::move(step));
  if (outcome.held) co_return outcome;
  const Outcome alone = co_await coordinator_.take({.guards = {holder.guard}});
  if (alone.held) co_return outcome;
  throw Failure(Errc::conflict, "the files of " + holder.name + " are no longer this node's");
}

// Reads first: most of a snapshot's files are held already, for the snapshot before it.
Task<FileLedger::Records> FileLedger::hold(Holder holder, std::vector<std::string> digests) {
  Records records;
  while (!digests.empty()) {
    const auto asked = std::span(digests).last(std::min(digests.size(), files_held_per_step));
    Step reading;
    for (const std::string& digest : asked) {
      reading.reads.push_back({stored_file_key(digest)});
      reading.reads.push_back({hold_changes(holder.name, digest, "")[0].key});
    }
    const Outcome seen = co_await take_as(holder, std::move(reading));

    Step holding;
    Records found;
    for (std::size_t index = 0; index < asked.size(); ++index) {
      if (seen.found[2 * index].empty()) continue;
      const Entry& stored = seen.found[2 * index][0];
      found[asked[index]] = file_record_in(stored);
      if (!seen.found[2 * index + 1].empty()) continue;
      holding.guards.push_back({stored.key, stored.revision});
      std::ranges::move(hold_changes(holder.name, asked[index], ""),
                        std::back_inserter(holding.changes));
    }
    if (!holding.changes.empty() && !(co_await take_as(holder, std::move(holding))).held) continue;
    records.merge(found);
    digests.resize(digests.size() - asked.size());
  }
  co_return records;
}

Task<std::vector<std::string>> FileLedger::held_by(std::string holder) {
  const std::string prefix = held_files_prefix(holder);
  std::vector<std::string> digests;
  for (const Entry& entry : co_await coordinator_.list(prefix)) {
    digests.push_back(entry.key.substr(prefix.size()));
  }
  co_return digests;
}

// The `files/held/` key is removed last, so that an interrupted release is retried.
Task<void> FileLedger::release(Holder holder, std::string digest) {
  const std::vector<Change> ending = hold_changes(holder.name, digest, std::nullopt);
  const Outcome left =
      co_await take_as(holder, {.changes = {ending[0]}, .reads = {{stored_file_key(digest)}}});
  for (const Entry& stored : left.found.at(0)) {
    const Outcome removal = co_await take_as(
        holder,
        {.guards = {{stored.key, stored.revision}, {file_holders_prefix(digest), 0, true}},
         .changes = {{stored.key, std::nullopt},
                     {loose_objects_prefix(holder.name) + file_record_in(stored).object, ""},
                     ending[1]}});
    if (removal.held) co_return;
  }
  co_await take_as(holder, {.guards = {{ending[0].key, 0}}, .changes = {ending[1]}});
}

Task<void> FileLedger::set_damaged(std::string digest, std::string object, bool is_damaged) {
  const std::optional<Entry> stored = co_await coordinator_.get(stored_file_key(digest));
  if (!stored) co_return;
  const Record record = file_record_in(*stored);
  if (record.object != object || record.is_damaged == is_damaged) co_return;
  co_await coordinator_.take(
      {.guards = {{stored->key, stored->revision}},
       .changes = {{stored->key, text_of_file_record({object, is_damaged})}}});
}

Task<Revision> FileLedger::announce(Holder holder, Objects objects) {
  Step step;
  for (const auto& [digest, object] : objects) {
    step.changes.push_back({loose_objects_prefix(holder.name) + object, ""});
  }
  co_return (co_await take_as(holder, std::move(step))).revision;
}

Task<bool> FileLedger::is_loose(std::string holder, std::string object, Revision announced) {
  const std::optional<Entry> entry =
      co_await coordinator_.get(loose_objects_prefix(holder) + object);
  co_return entry && entry->revision == announced;
}

Task<FileLedger::Objects> FileLedger::publish(Holder holder, Objects objects, Revision announced) {
  if (objects.empty()) co_return objects;
  Step step;
  for (const auto& [digest, object] : objects) {
    const std::string loose = loose_objects_prefix(holder.name) + object;
    step.guards.push_back({stored_file_key(digest), 0});
    step.guards.push_back({loose, announced});
    std::ranges::move(hold_changes(holder.name, digest, ""), std::back_inserter(step.changes));
    step.changes.push_back({stored_file_key(digest), text_of_file_record({object})});
    step.changes.push_back({loose, std::nullopt});
  }
  if ((co_await take_as(holder, std::move(step))).held) co_return objects;

  // Another holder stored one of the files first. Publish the rest one by one.
  Objects published;
  if (objects.size() == 1) co_return published;
  for (const auto& one : objects)
    published.merge(co_await publish(holder, Objects{one}, announced));
  co_return published;
}

// Rewrites each loose key, so that a publish() still in flight fails its guard on that key.
Task<std::vector<std::string>> FileLedger::condemn_loose(Holder holder) {
  const std::string prefix = loose_objects_prefix(holder.name);
  std::vector<std::string> objects;
  for (const Entry& entry : co_await coordinator_.list(prefix)) {
    const Outcome outcome = co_await take_as(
        holder, {.guards = {{entry.key, entry.revision}}, .changes = {{entry.key, ""}}});
    if (outcome.held) objects.push_back(entry.key.substr(prefix.size()));
  }
  co_return objects;
}

Task<void> FileLedger::forget_loose(Holder holder, std::string object) {
  co_await take_as(holder,
                   {.changes = {{loose_objects_prefix(holder.name) + object, std::nullopt}}});
}

}  // namespace airlock::cluster
