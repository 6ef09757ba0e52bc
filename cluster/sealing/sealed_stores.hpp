#pragma once

#include "cluster/clients/object_store.hpp"
#include "cluster/sealing/keyring.hpp"

/// Each encrypts all values, and binds them to their names, which stay as they are. A value that
/// has been changed, or put under another name, throws `failed_precondition`.
namespace airlock::cluster {

class SealedCoordinator final : public Coordinator {
 public:
  SealedCoordinator(Coordinator& plain, Keyring& keyring) : plain_(plain), keyring_(keyring) {}

  Task<Outcome> take(Step step) override;
  Task<LeaseId> grant_lease(std::chrono::seconds length) override {
    return plain_.grant_lease(length);
  }
  Task<bool> renew_lease(LeaseId lease) override { return plain_.renew_lease(lease); }
  Task<std::vector<Entry>> next_changes(std::string prefix, Revision revision) override;

 private:
  Task<void> open(std::vector<Entry>& entries);

  Coordinator& plain_;
  Keyring& keyring_;
};

class SealedStore final : public ObjectStore {
 public:
  SealedStore(Runtime runtime, ObjectStore& plain, Keyring& keyring)
      : runtime_(std::move(runtime)), plain_(plain), keyring_(keyring) {}

  /// What an object's content is bound to.
  static std::string context_of(const std::string& name) { return "s3 " + name; }

  [[nodiscard]] std::string address_of(const std::string& name) const override {
    return plain_.address_of(name);
  }
  Task<void> put(std::string name, std::string bytes) override;
  Task<std::optional<std::string>> get(std::string name) override;
  Task<std::vector<std::string>> list(std::string prefix) override {
    return plain_.list(std::move(prefix));
  }
  Task<void> remove(std::string name) override { return plain_.remove(std::move(name)); }

 private:
  Runtime runtime_;
  ObjectStore& plain_;
  Keyring& keyring_;
};

}  // namespace airlock::cluster
