#pragma once

#include "events/access.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// Tenants and tokens, a file each. Calls wait for the disk.
class AccessStore {
 public:
  explicit AccessStore(Path folder) : folder_(std::move(folder)) {}

  /// Both leave out a damaged file, and log its name.
  [[nodiscard]] std::vector<Tenant> tenants() const;
  [[nodiscard]] std::vector<ApiToken> tokens() const;

  /// Of all that have a file, damaged or not.
  [[nodiscard]] std::vector<std::string> tenant_names() const;
  [[nodiscard]] Path file_of_tenant(const std::string& name) const;

  void put(const Tenant& tenant) const;
  void put(const ApiToken& token) const;

 private:
  Path folder_;
};

}  // namespace airlock
