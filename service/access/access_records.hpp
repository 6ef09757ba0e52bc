#pragma once

#include <set>

#include "actors/entity/entities.hpp"
#include "events/log/data_directory.hpp"
#include "projections/views.hpp"
#include "service/access/token_table.hpp"

namespace airlock {

/// Where a cluster agrees on tenants and tokens. Each node records them in its own log.
class SharedAccess {
 public:
  virtual ~SharedAccess() = default;

  /// They store what `make` returns, which the node then has. It is called with the node up to
  /// date, and again if another node has changed the same thing meanwhile. It may throw to refuse.
  virtual Task<void> put(std::function<Tenant()> make) = 0;
  virtual Task<void> put(std::function<ApiToken()> make) = 0;

  virtual Task<void> catch_up() = 0;
  /// Whether a node may still run 0.1.0, which would go on obeying a rotated token.
  [[nodiscard]] virtual bool has_old_nodes() const = 0;
};

/// Tenants and tokens in memory, where each request finds them, and their way into the log.
/// For the I/O thread only.
class AccessRecords {
 public:
  AccessRecords(Runtime runtime, DataDirectory data, std::string key, Entities& entities);

  /// Reads the projections, which blocks.
  void load(const Views& views);
  /// Takes in 0.1.0's files, and revocations that the log has lost. It can be repeated.
  Task<void> recover();

  [[nodiscard]] const std::map<std::string, Tenant>& tenants() const { return tenants_; }
  /// False if its file was damaged or missing at the upgrade, and its limits have not been set
  /// since.
  [[nodiscard]] bool knows_limits_of(const std::string& tenant) const;
  [[nodiscard]] TokenTable& tokens() { return tokens_; }

  /// The newest that is good. If none is, the original.
  [[nodiscard]] const ApiToken& first_token() const;
  /// `publish` gets the id of each new first token, on the pool.
  void on_first_token(std::function<void(const std::string&)> publish);
  [[nodiscard]] ApiToken draft_first_token(std::string id) const;

  /// Returns the Tenant or ApiToken that `make` has made, once that is stored. See SharedAccess.
  template <class Item>
  Task<Item> put(std::function<Item()> make);

  /// From now on, changes go there, and come back through mirror().
  void share_through(SharedAccess& shared) { shared_ = &shared; }
  [[nodiscard]] SharedAccess* shared() const { return shared_; }
  template <class Item>
  void mirror(const Item& item);

 private:
  void remember(const Tenant& tenant);
  void remember(ApiToken token);
  Task<void> record(Tenant tenant);
  Task<void> record(ApiToken token);
  template <class Item>
  Task<void> record_mirrored(Item item);
  Task<void> until_recorded();
  template <class Item>
  Task<void> publish_if_first(const Item& item);
  Task<void> import_tenant_files();
  Task<void> import_token_files();
  Task<void> restore_revocations();

  Runtime runtime_;
  DataDirectory data_;
  std::string key_;
  Entities& entities_;
  SharedAccess* shared_ = nullptr;
  std::map<std::string, Tenant> tenants_;
  std::set<std::string> unknown_limits_;
  TokenTable tokens_;
  std::function<void(const std::string&)> publish_;
  Semaphore recording_;
  Condition recorded_;
  std::size_t unrecorded_ = 0;
};

}  // namespace airlock
