#include "cluster/sharing/replica.hpp"

#include <spdlog/spdlog.h>

namespace airlock::cluster {
namespace {

constexpr Duration rest_between_checks{100};
constexpr std::chrono::seconds glance_timeout{1};
constexpr std::chrono::seconds replay_timeout{5};
constexpr int drafts_max = 100;

}  // namespace

Replica::Replica(Runtime runtime, Coordinator& coordinator, const Neighbours& neighbours,
                 std::string prefix, Apply apply)
    : runtime_(std::move(runtime)),
      coordinator_(coordinator),
      neighbours_(neighbours),
      prefix_(std::move(prefix)),
      apply_(std::move(apply)),
      updating_(runtime_.io, 1),
      committing_(runtime_.io, 1),
      checks_changed_(runtime_.io) {
  neighbours.peers().serve(verb(),
                           [this](const Json& asked) { return reach(asked.at("revision")); });
}

void Replica::follow(Duration check_interval, std::function<void()> on_current) {
  is_following_ = true;
  spawn(runtime_.io, keep_watching());
  spawn(runtime_.io, keep_checking(check_interval, std::move(on_current)));
}

void Replica::take_in(const Entry& entry) {
  // A load can have seen later changes than those that are replayed after it.
  if (entry.key == head_key() || entry.revision <= guard_of(entry.key).revision) return;
  try {
    apply_(entry);
  } catch (const std::exception& exception) {
    if (!is_following_) throw;
    // Skip the bad change, so that it cannot hold up a token's revocation.
    return spdlog::error("cannot follow a change in etcd: {}", exception.what());
  }
  keys_[entry.key] = entry.revision;
  if (entry.is_removed) keys_.erase(entry.key);
}

void Replica::absorb(const std::vector<Entry>& changes) {
  const Revision before = *revision_;
  for (const Entry& change : changes) {
    if (change.revision > before) take_in(change);
  }
  if (!changes.empty()) revision_ = std::max(before, changes.back().revision);
}

Task<void> Replica::load(Revision revision) {
  const std::vector<Entry> entries = co_await coordinator_.list(prefix_);
  std::map<std::string, Revision> gone = keys_;
  for (const Entry& entry : entries) {
    gone.erase(entry.key);
    take_in(entry);
  }
  for (const auto& [key, last] : gone) take_in({key, "", last + 1, true});
  revision_ = std::max(revision, revision_.value_or(0));
}

Task<void> Replica::read_changes() {
  absorb(co_await coordinator_.next_changes(prefix_, *revision_));
}

Task<void> Replica::catch_up() {
  const Outcome seen = co_await coordinator_.take({.reads = {{head_key()}}});
  const Revision head = seen.found[0].empty() ? 0 : seen.found[0][0].revision;
  const Semaphore::Guard alone = co_await updating_.acquire();
  if (!revision_) co_await load(seen.revision);
  while (*revision_ < head) {
    const std::optional<Error> error = co_await error_from(
        runtime_.clock.within(replay_timeout, read_changes(),
                              {Errc::service_unavailable, "etcd does not send its changes"}));
    if (error && error->code != Errc::conflict) throw Failure(*error);
    if (error) co_await load(seen.revision);
  }
  // So that a quiet prefix does not fall behind etcd's compaction.
  revision_ = std::max(*revision_, seen.revision);
}

Task<Json> Replica::reach(Revision revision) {
  if (revision_.value_or(0) < revision) co_await catch_up();
  co_return Json::object();
}

Task<void> Replica::keep_watching() {
  const auto watch = [this]() -> Task<void> {
    const std::vector<Entry> changes = co_await coordinator_.next_changes(prefix_, *revision_);
    const Semaphore::Guard alone = co_await updating_.acquire();
    absorb(changes);
  };
  for (;;) {
    if (!co_await error_from(watch())) continue;
    co_await runtime_.clock.sleep(retry_delay);
    co_await glance();
  }
}

Task<void> Replica::keep_checking(Duration interval, std::function<void()> on_current) {
  for (;; co_await runtime_.clock.sleep(rest_between_checks)) {
    co_await runtime_.clock.finishes_within(
        interval, checks_changed_.until([this] { return is_check_wanted_; }));
    is_check_wanted_ = false;
    ++checks_begun_;
    has_check_failed_ = (co_await error_from(catch_up())).has_value();
    if (!has_check_failed_ && on_current) on_current();
    ++checks_ended_;
    checks_changed_.notify();
  }
}

Task<void> Replica::glance() {
  // Wait for the next check: one that is under way may have read etcd too early.
  const std::uint64_t next = checks_begun_ + 1;
  if (!std::exchange(is_check_wanted_, true)) checks_changed_.notify();
  if (has_check_failed_) co_return;
  co_await runtime_.clock.finishes_within(
      glance_timeout, checks_changed_.until([&] { return checks_ended_ >= next; }));
}

Guard Replica::guard_of(const std::string& key) const {
  const auto found = keys_.find(key);
  return {key, found == keys_.end() ? 0 : found->second};
}

Task<std::optional<Revision>> Replica::commit(std::function<Step()> draft) {
  // One commit at a time, or concurrent changes on this node would fail each other's guards.
  const Semaphore::Guard alone = co_await committing_.acquire();
  for (int drafts = 0; drafts < drafts_max; ++drafts) {
    Step step = draft();
    if (step.changes.empty()) co_return std::nullopt;
    step.changes.push_back({head_key(), ""});
    const Outcome outcome = co_await coordinator_.take(std::move(step));
    co_await catch_up();
    if (outcome.held) co_return outcome.revision;
  }
  throw Failure(Errc::service_unavailable, "other nodes keep changing the same thing; try again");
}

Task<void> Replica::change(std::function<Step()> draft) {
  co_await catch_up();
  if (const std::optional<Revision> revision = co_await commit(std::move(draft))) {
    // Tell the others now: their watches might deliver it only after the client's next request.
    co_await error_from(neighbours_.tell(neighbours_.all(), verb(), {{"revision", *revision}}));
  }
}

}  // namespace airlock::cluster
