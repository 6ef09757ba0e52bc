#include "images/catalog/base_snapshot_cache.hpp"

#include <algorithm>

namespace airlock {

ScopeExit set_flag_in_scope(bool& flag, Condition& lowered) {
  flag = true;
  return ScopeExit([&] {
    flag = false;
    lowered.notify();
  });
}

BaseSnapshotCache::BaseSnapshotCache(Runtime runtime, StockTemplates& stock, const Path& folder,
                                     int snapshots_max)
    : runtime_(std::move(runtime)),
      stock_(stock),
      folder_(folder),
      snapshots_max_(snapshots_max),
      cache_(runtime_, folder, folder),
      linking_(runtime_.io, 1),
      eviction_ended_(runtime_.io) {
  make_folder(folder);
  for (const std::string& name : list_folder(folder)) {
    const Path snapshot = folder / name;
    if (snapshot.has_extension()) {
      remove_path(snapshot);
    } else {
      snapshots_[snapshot].used_at = std::chrono::time_point_cast<Duration>(
          std::chrono::file_clock::to_sys(last_write_time(snapshot)));
    }
  }
}

BaseSnapshotCache::StoredSnapshot& BaseSnapshotCache::note_use(const Path& snapshot,
                                                               const std::string& user) {
  StoredSnapshot& stored = snapshots_[snapshot];
  stored.used_at = runtime_.clock.now();
  stored.used_by.insert(user);
  return stored;
}

Task<Path> BaseSnapshotCache::ensure(std::string entry, BaseSnapshotPlan plan, std::string user) {
  const Path snapshot = folder_ / entry;
  co_await eviction_ended_.until([this] { return !evicting_; });
  if (snapshots_.contains(snapshot) && note_use(snapshot, user).is_linked) co_return snapshot;
  co_await cache_.ensure(entry, [&](Path draft, int lock) {
    return make_base_snapshot(runtime_, stock_.vmm(), plan, std::move(draft), lock);
  });
  const Semaphore::Guard alone = co_await linking_.acquire();
  co_await blocking(runtime_.pool, [&] { link_boot_parts(plan.parts, snapshot); });
  note_use(snapshot, user).is_linked = true;
  co_return snapshot;
}

Task<Path> BaseSnapshotCache::ensure_stock(Release release, MachineSize size) {
  co_await eviction_ended_.until([this] { return !evicting_; });
  const Path snapshot = co_await stock_.base_image(release, size);
  // The default snapshot is never listed for eviction: the warm pool may clone it at any time.
  // Nor is the builder's, which would only push a tenant's out.
  const bool is_kept =
      release.name + ':' + release.tag == default_template || release.name == builder_template;
  if (!is_kept || size != release.default_size) {
    note_use(snapshot, release.name).is_stock = true;
  }
  co_return snapshot;
}

std::vector<BaseSnapshot> BaseSnapshotCache::starting_with(const std::string& prefix) const {
  std::vector<BaseSnapshot> found;
  for (const auto& [folder, snapshot] : snapshots_) {
    const std::string name = folder.filename();
    if (name.starts_with(prefix)) found.push_back(snapshot_named(name));
  }
  return found;
}

std::vector<Path> BaseSnapshotCache::choose_evicted(const std::set<std::string>& orphaned,
                                                    const std::multiset<std::string>& held) const {
  std::vector<Path> evicted;
  std::multimap<Instant, Path> idle;
  for (const auto& [folder, snapshot] : snapshots_) {
    const std::string name = folder.filename();
    const auto is_held = [&](const std::string& user) { return held.contains(user); };
    const auto is_prefix = [&](const std::string& prefix) { return name.starts_with(prefix); };
    if (is_held(name) || std::ranges::any_of(snapshot.used_by, is_held)) continue;
    if (!is_prefix(stock_.boot_key()) || std::ranges::any_of(orphaned, is_prefix)) {
      evicted.push_back(folder);
    } else {
      idle.emplace(snapshot.used_at, folder);
    }
  }
  for (const auto& [used_at, folder] : idle) {
    if (snapshots_.size() - evicted.size() > snapshots_max_) evicted.push_back(folder);
  }
  return evicted;
}

Task<void> BaseSnapshotCache::evict(std::set<std::string> orphaned,
                                    std::multiset<std::string> held) {
  const ScopeExit busy = set_flag_in_scope(evicting_, eviction_ended_);
  for (const Path& folder : choose_evicted(orphaned, held)) {
    const bool is_stock = snapshots_.extract(folder).mapped().is_stock;
    co_await (is_stock ? stock_.evict(folder) : cache_.evict(folder.filename()));
  }
}

}  // namespace airlock
