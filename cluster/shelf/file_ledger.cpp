#include "cluster/shelf/file_ledger.hpp"

#include <boost/algorithm/string/replace.hpp>

namespace airlock::cluster {
namespace {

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

/// With no value, they end the hold.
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

Task<std::optional<FileLedger::Record>> FileLedger::hold(Holder holder, std::string digest) {
  const std::vector<Change> holding = hold_changes(holder.name, digest, "");
  for (;;) {
    const Outcome seen =
        co_await take_as(holder, {.reads = {{stored_file_key(digest)}, {holding[0].key}}});
    if (seen.found[0].empty()) co_return std::nullopt;
    const Entry& stored = seen.found[0][0];
    if (!seen.found[1].empty()) co_return file_record_in(stored);
    const Outcome outcome =
        co_await take_as(holder, {.guards = {{stored.key, stored.revision}}, .changes = holding});
    if (outcome.held) co_return file_record_in(stored);
  }
}

Task<std::vector<std::string>> FileLedger::held_by(std::string holder) {
  const std::string prefix = held_files_prefix(holder);
  std::vector<std::string> digests;
  for (const Entry& entry : co_await coordinator_.list(prefix)) {
    digests.push_back(entry.key.substr(prefix.size()));
  }
  co_return digests;
}

// The holder's own note goes last, so that a release that was cut short is taken up again.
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

Task<Revision> FileLedger::announce(Holder holder, std::string object) {
  const Outcome outcome =
      co_await take_as(holder, {.changes = {{loose_objects_prefix(holder.name) + object, ""}}});
  co_return outcome.revision;
}

Task<bool> FileLedger::publish(Holder holder, std::string digest, std::string object,
                               Revision announced) {
  const std::string loose = loose_objects_prefix(holder.name) + object;
  Step step{.guards = {{stored_file_key(digest), 0}, {loose, announced}},
            .changes = hold_changes(holder.name, digest, "")};
  step.changes.push_back({stored_file_key(digest), text_of_file_record({object})});
  step.changes.push_back({loose, std::nullopt});
  const Outcome outcome = co_await take_as(holder, std::move(step));
  co_return outcome.held;
}

// A publish() that got no answer may still arrive, and fails once the note has a new revision.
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
