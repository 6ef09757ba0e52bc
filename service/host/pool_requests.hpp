#pragma once

#include <map>
#include "base/clock.hpp"
#include "events/template.hpp"
#include "images/templates.hpp"
#include "projections/pool_status.hpp"
#include "service/caller.hpp"

namespace airlock {

class PoolStore;
class SandboxRequests;
class WarmPool;
struct PoolSettings;
struct PoolSources;
struct Services;

struct PinnedPoolRequest {
  std::string template_name;
  std::optional<std::string> digest;  ///< Empty: the release that is tagged `latest` now.
  RequestedSize size;
  PoolLimits limits;
  bool enabled = true;
};

/// What operators can do with warm pools. In a cluster, every node keeps each pool. Nobody's right
/// is checked, and refusals are thrown.
/// It also gets the default template ready, and the other stock templates that have pools.
class PoolRequests {
 public:
  static constexpr int ready_max = 1024;

  PoolRequests(const Services& services, WarmPool& pool, const SandboxRequests& sandboxes,
               PoolStore& store);

  /// Removes the pooled VMs that the previous server left. Run it before sandboxes are recovered.
  Task<void> recover();
  void start();
  Task<void> drain();
  /// Why a create cannot succeed yet, if it cannot.
  [[nodiscard]] const std::optional<std::string>& obstacle() const { return obstacle_; }

  /// The pools of all tenants.
  [[nodiscard]] std::vector<PoolStatus> pools() const;
  [[nodiscard]] std::vector<PoolPolicy> policies() const;

  /// Each replaces what was set for the same template and size. The template is a stock one or the
  /// caller's tenant's.
  Task<PoolStatus> put(Caller caller, PinnedPoolRequest request);
  Task<PoolPolicy> put(Caller caller, PoolPolicy policy);
  Task<PoolStatus> disable(Cause cause, std::string id);

  /// Removes the pools and policies of a template that has been deleted.
  Task<void> remove_all_of(Cause cause, TemplateKey key);

  /// What Debian has updated in the kernel and the stock roots. Unless it `only_checks`, it also
  /// rebuilds those parts, which can take minutes, and fills the pools anew.
  Task<StockUpdates> refresh_stock(bool only_checks);

  /// The ids of the enabled pools of a release.
  [[nodiscard]] std::vector<std::string> users_of(const std::string& release) const;
  /// Both throw `conflict` if a pool or a policy keeps the release or template warm.
  void require_release_unused(const std::string& release) const;
  void require_template_unused(const TemplateKey& key) const;

 private:
  Task<void> prepare_stock();
  Task<void> prepare_stock_until_done();
  Task<Release> resolve(TemplateReference reference);
  void begin_preparing();
  [[nodiscard]] std::optional<std::string> unprepared_stock() const;
  [[nodiscard]] PoolSources sources() const;
  [[nodiscard]] PoolSettings settings() const;
  void replan();
  [[nodiscard]] PoolStatus status_of(const std::string& id) const;

  const Services& services_;
  WarmPool& pool_;
  const SandboxRequests& sandboxes_;
  PoolStore& store_;
  std::map<std::string, Release> stock_;  ///< Those that are built, by name.
  std::optional<std::string> obstacle_ = "preparing the default template";
  asio::cancellation_signal interrupt_;
  Condition prepared_;
  bool preparing_ = false;
};

}  // namespace airlock
