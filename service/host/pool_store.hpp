#pragma once

#include "actors/runners/pool/warm_pool_settings.hpp"
#include "events/log/data_directory.hpp"
#include "service/shared/entity_table.hpp"

namespace airlock {

/// Where 0.1.0 kept the settings.
inline constexpr const char* old_pool_settings_file = "warm-pools.json";

/// Stores what operators have asked to be kept warm. For the I/O thread only.
class PoolStore {
 public:
  static constexpr std::size_t settings_max = 256;  ///< For pinned pools and policies, each.

  PoolStore(const Runtime& runtime, DataDirectory data, Entities& entities, Templates& templates);

  /// Reads the projections, which blocks.
  void load(const Views& views);

  /// Puts 0.1.0's settings into the log. It can be repeated.
  Task<void> recover();

  /// Oldest first.
  [[nodiscard]] std::vector<PoolSetting> all() const;

  /// Replaces what was set for the same template and size. At the limit, the oldest that is
  /// disabled makes room.
  Task<void> put(Cause cause, PoolSetting setting);
  Task<void> remove(Cause cause, PoolSetting setting);

  [[nodiscard]] EntityTable<PoolSetting>& entities() { return entities_; }

  std::function<void()> on_change = [] {};

 private:
  [[nodiscard]] std::vector<PoolSetting> read_old_settings() const;

  Runtime runtime_;
  DataDirectory data_;
  Templates& templates_;
  EntityTable<PoolSetting> entities_;
  bool has_recovered_ = false;
};

}  // namespace airlock
