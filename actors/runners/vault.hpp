#pragma once

#include "actors/rules/credential_rules.hpp"
#include "events/log/secret_store.hpp"

namespace airlock {

/// Encrypts and decrypts what gateways add to requests, and holds every tenant's secrets in memory.
/// For the I/O thread only, except where a method waits for the disk.
class Vault {
 public:
  using SharedNetwork = std::shared_ptr<const PrivateNetwork>;

  Vault(std::string_view server_key, const SecretStore& files);

  /// The result opens only for the same tenant, name, version and binding.
  [[nodiscard]] std::string seal(const Secret& secret, const std::string& value,
                                 const Json& metadata) const;
  /// Takes in a secret's new state, which may be that it is deleted.
  void remember(const Secret& secret);
  [[nodiscard]] const TenantSecrets& secrets_of(const std::string& tenant) const;
  /// Called with the tenant after each remember().
  std::function<void(const std::string&)> on_change = [](const std::string& /*tenant*/) {};

  /// These two wait for the disk. read() throws as SecretStore::get() does.
  void write(const std::string& sandbox, const std::string& id,
             const PrivateNetwork& settings) const;
  [[nodiscard]] SharedNetwork read(const std::string& sandbox, const std::string& id) const;

  /// While the result is kept, offered() finds the settings. So a runner has them in the moment
  /// that it hears of the event which names them.
  [[nodiscard]] SharedNetwork offer(const std::string& id, PrivateNetwork settings);
  [[nodiscard]] SharedNetwork offered(const std::string& id) const;

 private:
  std::string key_;
  std::string placeholder_key_;
  const SecretStore& files_;
  std::map<std::string, TenantSecrets> tenants_;
  std::map<std::string, std::weak_ptr<const PrivateNetwork>> offers_;
};

}  // namespace airlock
