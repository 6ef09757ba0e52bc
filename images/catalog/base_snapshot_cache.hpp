#pragma once

#include <set>

#include "images/stock/stock_templates.hpp"

namespace airlock {

/// The base snapshots of all templates, made on first use and evicted least recently used first.
class BaseSnapshotCache {
 public:
  /// Lists the snapshots that are in `folder` already. Blocks.
  BaseSnapshotCache(Runtime runtime, StockTemplates& stock, const Path& folder, int snapshots_max);

  /// Returns the folder of the snapshot `entry`, making it if need be. `user` names the template.
  Task<Path> ensure(std::string entry, BaseSnapshotPlan plan, std::string user);
  Task<Path> ensure_stock(Release release, MachineSize size);

  [[nodiscard]] std::vector<BaseSnapshot> starting_with(const std::string& prefix) const;
  [[nodiscard]] bool is_overfull() const { return snapshots_.size() > snapshots_max_; }

  /// Removes snapshots that no longer boot or whose prefix is `orphaned`, and the least recently
  /// used beyond the limit. Keeps any whose name, or whose template's name, is in `held`.
  Task<void> evict(std::set<std::string> orphaned, std::multiset<std::string> held);

 private:
  struct StoredSnapshot {
    Instant used_at;
    std::set<std::string> used_by;  ///< Names of templates.
    bool is_stock = false;
    bool is_linked = false;  ///< Its boot files have been linked since the server started.
  };

  StoredSnapshot& note_use(const Path& snapshot, const std::string& user);
  [[nodiscard]] std::vector<Path> choose_evicted(const std::set<std::string>& orphaned,
                                                 const std::multiset<std::string>& held) const;

  Runtime runtime_;
  StockTemplates& stock_;
  Path folder_;
  std::size_t snapshots_max_;
  ImageCache cache_;
  Semaphore linking_;
  Condition eviction_ended_;
  std::map<Path, StoredSnapshot> snapshots_;
  bool evicting_ = false;
};

/// Sets `flag` until the result is dropped, which clears it and notifies `lowered`.
ScopeExit set_flag_in_scope(bool& flag, Condition& lowered);

}  // namespace airlock
