#pragma once

#include "events/access.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// Tenants and tokens, a file each. Calls wait for the disk.
class AccessStore {
 public:
  explicit AccessStore(Path folder) : folder_(std::move(folder)) {}

  /// Both throw if a file is damaged, since going on would lift a limit or undo a revocation.
  [[nodiscard]] std::vector<Tenant> tenants() const;
  [[nodiscard]] std::vector<ApiToken> tokens() const;

  void put(const Tenant& tenant) const;
  void put(const ApiToken& token) const;

 private:
  Path folder_;
};

}  // namespace airlock
