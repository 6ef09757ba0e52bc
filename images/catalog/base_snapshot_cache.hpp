#pragma once

#include <set>

#include "images/stock/stock_templates.hpp"

namespace airlock {

/// The base snapshots of all templates: who has used each and when, and which of them must go.
class BaseSnapshotCache {
 public:
  /// Reads the folder, which blocks.
  BaseSnapshotCache(Runtime runtime, StockTemplates& stock, const Path& folder, int snapshots_max);

  /// The folder of the snapshot `entry`, made on first use, for the template `user`.
  Task<Path> ensure(std::string entry, BaseSnapshotPlan plan, std::string user);
  Task<Path> ensure_stock(Release release, MachineSize size);

  [[nodiscard]] std::vector<BaseSnapshot> starting_with(const std::string& prefix) const;
  [[nodiscard]] bool is_overfull() const { return snapshots_.size() > snapshots_max_; }

  /// Removes those that no longer boot, whose prefix is `orphaned`, or that are too many and were
  /// used longest ago. It spares each whose name or template is `held`.
  Task<void> evict(std::set<std::string> orphaned, std::multiset<std::string> held);

 private:
  struct StoredSnapshot {
    Instant used_at;
    std::set<std::string> used_by;  ///< Names of templates.
    bool is_stock = false;
    bool is_linked = false;  ///< Since the start, it has been made whole.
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

/// Sets `flag` for as long as the result lives.
ScopeExit raise_flag(bool& flag, Condition& lowered);

}  // namespace airlock
