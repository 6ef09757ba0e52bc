#include "cluster/alone/local_coordinator.hpp"

#include "base/concurrency.hpp"
#include "cluster/records.hpp"
#include "events/log/rocks_store.hpp"

namespace airlock::cluster {
namespace {

// A record is its revision, its lease and its bytes.
constexpr std::string_view record_prefix = "record/";
constexpr std::size_t ordinal_width = sizeof(std::uint64_t);
// No key of a cluster begins so. As a record, it travels with the others.
constexpr const char* revision_key = "@revision";
constexpr std::size_t recent_changes_max = 4096;

// It changes often, and means nothing to the next server.
bool is_transient(const std::string& name) { return name.starts_with(key::alive); }

std::string stored_name(const std::string& name) { return std::string(record_prefix) + name; }

}  // namespace

LocalCoordinator::LocalCoordinator(Runtime runtime, const Path& folder)
    : runtime_(std::move(runtime)), writing_(runtime_.io, 1), changed_(runtime_.io) {
  make_folder(folder);
  store_ = open_rocks_store(folder);
  load();
}

std::string LocalCoordinator::encode(const Value& value) {
  return encode_ordinal(value.revision) + encode_ordinal(value.lease) + value.bytes;
}

void LocalCoordinator::load() {
  values_.clear();
  store_->scan(record_prefix, "", [this](std::string_view name, std::string_view stored) {
    values_[std::string(name)] = {
        std::string(stored.substr(2 * ordinal_width)),
        static_cast<Revision>(decode_ordinal(stored.substr(0, ordinal_width))),
        static_cast<LeaseId>(decode_ordinal(stored.substr(ordinal_width, ordinal_width)))};
    return true;
  });
  const auto last = values_.find(revision_key);
  compacted_ = revision_ = stored_revision_ = last == values_.end() ? 1 : last->second.revision;
}

std::vector<Entry> LocalCoordinator::read(const Read& asked) const {
  std::vector<Entry> found;
  for (auto at = asked.after < asked.key ? values_.lower_bound(asked.key)
                                         : values_.upper_bound(asked.after);
       at != values_.end() && (asked.limit == 0 || found.size() < asked.limit); ++at) {
    if (asked.is_prefix ? !at->first.starts_with(asked.key) : at->first != asked.key) break;
    found.push_back({at->first, at->second.bytes, at->second.revision});
  }
  return found;
}

bool LocalCoordinator::holds(const Guard& guard) const {
  const std::vector<Entry> found = read({guard.key, guard.is_prefix});
  if (found.empty()) return guard.revision == 0 || guard.or_earlier;
  return std::ranges::all_of(found, [&](const Entry& entry) {
    return guard.or_earlier ? entry.revision <= guard.revision : entry.revision == guard.revision;
  });
}

void LocalCoordinator::finish(const Step& step, Outcome& outcome) const {
  outcome.revision = revision_;
  for (const Read& asked : step.reads) outcome.found.push_back(read(asked));
}

Task<Outcome> LocalCoordinator::take(Step step) {
  // Shared, since a write goes on if its caller is cancelled.
  const auto shared = std::make_shared<std::pair<Step, Outcome>>(std::move(step), Outcome{});
  const auto run = [](LocalCoordinator& self, auto both) -> Task<void> {
    co_await self.write(both->first, both->second);
  };
  co_await detached(run(*this, shared));
  co_return std::move(shared->second);
}

Task<void> LocalCoordinator::write(const Step& step, Outcome& outcome) {
  std::optional<Semaphore::Guard> alone;
  if (!step.changes.empty()) alone.emplace(co_await writing_.acquire());
  outcome.held = std::ranges::all_of(step.guards, [this](const Guard& one) { return holds(one); });
  if (!outcome.held || step.changes.empty()) co_return finish(step, outcome);

  const Revision next = revision_ + 1;
  Changes stored;
  for (const auto& [name, value, lease] : step.changes) {
    if (is_transient(name)) continue;
    stored[stored_name(name)] = value ? std::optional(encode({*value, next, lease})) : std::nullopt;
  }
  if (!stored.empty()) {
    stored[stored_name(revision_key)] = encode({"", next});
    co_await blocking(runtime_.pool, [&] { store_->write(stored); });
    values_[revision_key] = {"", next};
    unsent_[revision_key] = stored_revision_ = next;
  }
  revision_ = next;
  for (const auto& [name, value, lease] : step.changes) {
    if (values_.erase(name) == 0 && !value) continue;
    if (value) values_[name] = {*value, next, lease};
    if (!is_transient(name)) unsent_[name] = next;
    recent_.push_back({name, value.value_or(""), next, !value});
  }
  for (; recent_.size() > recent_changes_max; recent_.pop_front())
    compacted_ = recent_.front().revision;
  changed_.notify();
  finish(step, outcome);
}

Task<LeaseId> LocalCoordinator::grant_lease(std::chrono::seconds length) {
  co_return Duration((runtime_.clock.now() + length).time_since_epoch()).count();
}

Task<std::vector<Entry>> LocalCoordinator::next_changes(std::string prefix, Revision revision) {
  for (std::vector<Entry> found;; co_await changed_.wait()) {
    if (revision < compacted_) throw Failure(Errc::conflict, "the changes are no longer kept");
    std::copy_if(std::ranges::upper_bound(recent_, revision, {}, &Entry::revision), recent_.end(),
                 std::back_inserter(found),
                 [&](const Entry& change) { return change.key.starts_with(prefix); });
    if (!found.empty()) co_return found;
    revision = std::max(revision, revision_);
  }
}

Task<void> LocalCoordinator::expire() {
  const LeaseId now = co_await grant_lease({});
  std::vector<Step> removals;
  for (const auto& [name, value] : values_) {
    if (value.lease != 0 && value.lease < now && !is_transient(name))
      removals.push_back({.guards = {{name, value.revision}}, .changes = {{name}}});
  }
  for (Step& removal : removals) co_await take(std::move(removal));
}

LocalCoordinator::Records LocalCoordinator::changed_after(Revision revision) const {
  Records records;
  if (revision == 0) {
    for (const auto& [name, value] : values_) {
      if (!is_transient(name)) records[name] = encode(value);
    }
    return records;
  }
  for (const auto& [name, changed] : unsent_) {
    if (changed <= revision) continue;
    const auto found = values_.find(name);
    records[name] = found == values_.end() ? std::nullopt : std::optional(encode(found->second));
  }
  return records;
}

void LocalCoordinator::forget_removals(Revision through) {
  std::erase_if(unsent_, [&](const auto& entry) { return entry.second <= through; });
}

Task<void> LocalCoordinator::replace(Records records) {
  const Semaphore::Guard alone = co_await writing_.acquire();
  Changes stored;
  for (const auto& [name, value] : values_) stored[stored_name(name)] = std::nullopt;
  for (auto& [name, value] : records) stored[stored_name(name)] = std::move(value);
  co_await blocking(runtime_.pool, [&] {
    store_->write(stored);
    load();
  });
  recent_.clear();
}

}  // namespace airlock::cluster
