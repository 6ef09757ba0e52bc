#pragma once

#include <set>

#include "events/log/data_directory.hpp"
#include "service/access/token_table.hpp"
#include "service/shared/entity_table.hpp"

namespace airlock {

/// The tenants and tokens in memory, where each request looks them up. For the I/O thread only.
class AccessRecords {
 public:
  AccessRecords(Runtime runtime, DataDirectory data, std::string key, Entities& entities);

  /// Reads the projections, which blocks.
  void load(const Views& views);
  /// Imports Airlock 0.1.0's files, and revocations that the log has lost. Safe to repeat.
  Task<void> recover();

  [[nodiscard]] const std::map<std::string, Tenant>& tenants() const { return tenants_; }
  /// False if the tenant's 0.1.0 file was damaged or missing at the upgrade, and its limits have
  /// not been set since.
  [[nodiscard]] bool knows_limits_of(const std::string& tenant) const;
  [[nodiscard]] TokenTable& tokens() { return tokens_; }

  /// The token that `airlock env` prints: the newest valid one of kind `first`, else the original.
  [[nodiscard]] const ApiToken& first_token() const;
  /// Has `publish` called, on the thread pool, with the id of each new first_token().
  void on_first_token(std::function<void(const std::string&)> publish);
  [[nodiscard]] ApiToken draft_first_token(std::string id) const;

  /// Called with each new state of a tenant.
  std::function<void(const Tenant&)> on_tenant;

  [[nodiscard]] EntityTable<Tenant>& tenant_entities() { return tenant_entities_; }
  [[nodiscard]] EntityTable<ApiToken>& token_entities() { return token_entities_; }

 private:
  void remember(const Tenant& tenant);
  void remember(ApiToken token);
  Task<void> mark_revocations(const ApiToken& token) const;
  Task<void> publish_if_first(const ApiToken& token) const;

  Task<void> import_tenant_files();
  Task<void> import_token_files();
  Task<void> restore_revocations();

  Runtime runtime_;
  DataDirectory data_;
  std::string key_;
  std::map<std::string, Tenant> tenants_;
  std::set<std::string> unknown_limits_;
  TokenTable tokens_;
  std::function<void(const std::string&)> publish_;
  EntityTable<Tenant> tenant_entities_;
  EntityTable<ApiToken> token_entities_;
};

}  // namespace airlock
