#include "cluster/sealing/sealed_stores.hpp"

namespace airlock::cluster {

Task<Outcome> SealedCoordinator::take(Step step) {
  for (Change& change : step.changes) {
    if (change.value)
      change.value = (co_await keyring_.keys())->seal(context_of_record(change.key), *change.value);
  }
  Outcome outcome = co_await plain_.take(std::move(step));
  for (std::vector<Entry>& found : outcome.found) co_await open(found);
  co_return outcome;
}

Task<std::vector<Entry>> SealedCoordinator::next_changes(std::string prefix, Revision revision) {
  std::vector<Entry> changes = co_await plain_.next_changes(std::move(prefix), revision);
  co_await open(changes);
  co_return changes;
}

Task<void> SealedCoordinator::open(std::vector<Entry>& entries) {
  for (Entry& entry : entries) {
    if (entry.is_removed) continue;
    const Keyring::SharedKeys keys = co_await keyring_.keys_for(entry.value);
    std::optional<std::string> plain = keys->open(context_of_record(entry.key), entry.value);
    if (!plain) throw Failure(Errc::failed_precondition, "etcd's key " + entry.key + " is damaged");
    entry.value = std::move(*plain);
  }
}

Task<void> SealedStore::put(std::string name, std::string bytes) {
  const Keyring::SharedKeys keys = co_await keyring_.keys();
  co_await blocking(runtime_.pool, [&] { bytes = keys->seal(context_of(name), bytes); });
  co_await plain_.put(std::move(name), std::move(bytes));
}

Task<std::optional<std::string>> SealedStore::get(std::string name) {
  std::optional<std::string> bytes = co_await plain_.get(name);
  if (!bytes) co_return bytes;
  const Keyring::SharedKeys keys = co_await keyring_.keys_for(*bytes);
  co_await blocking(runtime_.pool, [&] { bytes = keys->open(context_of(name), *bytes); });
  if (!bytes)
    throw Failure(Errc::failed_precondition, "the object " + address_of(name) + " is damaged");
  co_return bytes;
}

}  // namespace airlock::cluster
