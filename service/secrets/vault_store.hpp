#pragma once

#include "events/log/data_directory.hpp"
#include "service/shared/entity_table.hpp"

namespace airlock {

class Vault;

/// Stores tenants' secrets: their events in the log, and each encrypted value in a file that is
/// made before its event and removed after the next. For the I/O thread only.
class VaultStore {
 public:
  VaultStore(const Runtime& runtime, DataDirectory data, Entities& entities, Vault& vault);

  /// Reads the projections and the files, which blocks.
  void load(const Views& views);

  [[nodiscard]] std::vector<Secret> all() const;
  [[nodiscard]] EntityTable<Secret>& entities() { return entities_; }

 private:
  Task<void> write_value(const Secret& secret);
  Task<void> remove_old_values(const Secret& secret);

  Runtime runtime_;
  DataDirectory data_;
  /// By stream: the names of its files, and whether each is intact.
  std::map<std::string, std::map<std::string, bool>> files_;
  EntityTable<Secret> entities_;
};

}  // namespace airlock
