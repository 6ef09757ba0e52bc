#pragma once

#include <spdlog/spdlog.h>

#include "cluster/clients/object_store.hpp"
#include "cluster/membership/identity.hpp"
#include "cluster/records.hpp"
#include "cluster/wrong_settings.hpp"

namespace airlock::cluster {

/// An ObjectStore that refuses all calls until it has seen the cluster's marker in the bucket. Data
/// sent to a wrong bucket would count as uploaded, yet no other node could find it.
class MarkedStore final : public ObjectStore {
 public:
  MarkedStore(ObjectStore& objects, Coordinator& coordinator, const NodeIdentity& identity)
      : objects_(objects),
        coordinator_(coordinator),
        mark_("clusters/" + identity.cluster),
        is_first_join_(!identity.has_joined) {}

  /// Throws if the bucket is wrong. Only a node's first join waits for an unreachable store.
  Task<void> check_at_start(Clock& clock) {
    if (is_first_join_) co_return co_await once_available(clock, [this] { return check(); });
    const std::optional<Error> error = co_await error_from(check());
    if (error && error->code != Errc::service_unavailable) throw Failure(*error);
    if (error) spdlog::warn("nothing can be uploaded yet: {}", error->message);
  }

  [[nodiscard]] std::string address_of(const std::string& name) const override {
    return objects_.address_of(name);
  }
  Task<void> put(std::string name, std::string bytes) override {
    co_await check();
    co_await objects_.put(std::move(name), std::move(bytes));
  }
  Task<std::optional<std::string>> get(std::string name) override {
    co_await check();
    co_return co_await objects_.get(std::move(name));
  }
  Task<std::vector<std::string>> list(std::string prefix) override {
    co_await check();
    co_return co_await objects_.list(std::move(prefix));
  }
  Task<void> remove(std::string name) override {
    co_await check();
    co_await objects_.remove(std::move(name));
  }

 private:
  Task<void> check() {
    if (is_right_) co_return;
    if (is_first_join_ && !co_await coordinator_.get(key::bucket)) {
      // If founding nodes name different buckets, the first to record its marker in etcd wins.
      const std::string claim = to_hex(random_bytes(claim_bytes));
      co_await objects_.put(mark_ + '/' + claim, "");
      co_await coordinator_.take({.guards = {{key::bucket}}, .changes = {{key::bucket, claim}}});
    }
    const std::optional<Entry> chosen = co_await coordinator_.get(key::bucket);
    is_right_ = chosen && co_await objects_.get(mark_ + '/' + chosen->value);
    if (is_right_) co_return;
    throw wrong_settings("this is not the cluster's object store, which has objects below " +
                         mark_ + "; give every node the same --object-store");
  }

  static constexpr std::size_t claim_bytes = 8;

  ObjectStore& objects_;
  Coordinator& coordinator_;
  std::string mark_;
  bool is_first_join_;
  bool is_right_ = false;
};

}  // namespace airlock::cluster
