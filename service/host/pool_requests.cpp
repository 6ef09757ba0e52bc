#include "service/host/pool_requests.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/pool/warm_pool.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/host/pool_store.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/sandbox_requests.hpp"
#include "service/templates/template_rules.hpp"

namespace airlock {
namespace {

constexpr Duration stock_retry_delay_max = std::chrono::minutes(5);

TemplateReference pooled_template(const Caller& caller, const std::string& name,
                                  const std::optional<std::string>& digest) {
  if (name.find_first_of(":@") != std::string::npos) {
    throw Failure(Errc::invalid_request, "template_name must be a name alone, with no tag");
  }
  return TemplateReference::parse(digest ? name + '@' + *digest : name, caller.tenant);
}

}  // namespace

PoolRequests::PoolRequests(const Services& services, WarmPool& pool,
                           const SandboxRequests& sandboxes, PoolStore& store)
    : services_(services),
      pool_(pool),
      sandboxes_(sandboxes),
      store_(store),
      prepared_(services.runtime.io) {}

Task<void> PoolRequests::recover() { return remove_unclaimed_vms(services_); }

void PoolRequests::start() {
  if (TemplateCatalog* catalog = services_.templates.catalog()) {
    catalog->on_change = [this] { replan(); };
  }
  store_.on_change = [this] {
    replan();
    if (unprepared_stock()) begin_preparing();  // Another node has set its pool.
  };
  spawn(services_.runtime.io, pool_.maintain());
  begin_preparing();
}

void PoolRequests::begin_preparing() {
  if (!std::exchange(preparing_, true)) spawn(services_.runtime.io, prepare_stock_until_done());
}

std::vector<PoolStatus> PoolRequests::pools() const { return pool_.statuses(); }

std::vector<PoolPolicy> PoolRequests::policies() const { return settings().policies; }

Task<void> PoolRequests::drain() {
  interrupt_.emit(asio::cancellation_type::terminal);
  co_await prepared_.until([this] { return !preparing_; });
  co_await pool_.drain();
}

Task<void> PoolRequests::prepare_stock_until_done() {
  for (Duration delay = retry_delay; !services_.draining;
       delay = std::min(2 * delay, stock_retry_delay_max)) {
    const auto error = co_await error_from(interruptible(interrupt_, prepare_stock()));
    if (!error || services_.draining) break;
    spdlog::error("cannot prepare sandboxes in advance: {}", error->message);
    if (obstacle_) obstacle_ = error->message;
    co_await error_from(interruptible(interrupt_, services_.runtime.clock.sleep(delay)));
  }
  preparing_ = false;
  prepared_.notify();
}

Task<void> PoolRequests::prepare_stock() {
  const Release release = co_await resolve(TemplateReference::parse(default_template));
  co_await services_.templates.base_image(release, release.default_size);
  obstacle_.reset();
  replan();

  while (const std::optional<std::string> name = unprepared_stock()) {
    co_await resolve({.name = *name});
    replan();
  }
}

std::optional<std::string> PoolRequests::unprepared_stock() const {
  for (const PoolSetting& setting : store_.all()) {
    if (setting.is_enabled() && setting.tenant().empty() &&
        !stock_.contains(setting.template_name()))
      return setting.template_name();
  }
  return std::nullopt;
}

Task<StockUpdates> PoolRequests::refresh_stock(bool only_checks) {
  services_.require_serving();
  TemplateCatalog& catalog = require_catalog(services_.templates);
  if (only_checks) co_return co_await catalog.find_stock_updates();
  co_await services_.require_disk_room();
  const StockUpdates updates = co_await catalog.refresh_stock();
  if (std::ranges::any_of(updates, [](const auto& part) { return !part.second.empty(); })) {
    for (const Release& release : catalog.releases("")) {
      if (stock_.contains(release.name) && release.tag == "latest") stock_[release.name] = release;
    }
    replan();
    pool_.renew();
  }
  co_return updates;
}

Task<Release> PoolRequests::resolve(TemplateReference reference) {
  Release release = co_await services_.templates.resolve(std::move(reference));
  if (!release.tenant.empty()) {
    std::ignore = require_catalog(services_.templates).record({release.tenant, release.name});
  } else if (release.tag == "latest") {
    stock_[release.name] = release;
  } else {
    throw Failure(Errc::invalid_request, "a stock template has pools only for its tag latest");
  }
  co_return release;
}

PoolSources PoolRequests::sources() const { return {services_.templates.catalog(), stock_}; }

PoolSettings PoolRequests::settings() const {
  PoolSettings all;
  for (const PoolSetting& setting : store_.all()) {
    if (setting.pool) all.pools.push_back(*setting.pool);
    if (setting.policy) all.policies.push_back(*setting.policy);
  }
  drop_orphaned_pools(all, sources());
  return all;
}

void PoolRequests::replan() {
  pool_.set_plans(plan_pools(settings(), services_.settings.warm_machines, sources()));
}

Task<PoolStatus> PoolRequests::put(Caller caller, PinnedPoolRequest request) {
  sandboxes_.require_in_range(request.size);
  const Release release =
      co_await resolve(pooled_template(caller, request.template_name, request.digest));
  const PinnedPool pool{pool_key_of(release, request.size.over(release.default_size)),
                        request.limits, request.enabled};
  services_.require_serving();
  co_await store_.put(caller.cause, {.pool = pool});
  co_return status_of(pool.key.id());
}

Task<PoolPolicy> PoolRequests::put(Caller caller, PoolPolicy policy) {
  sandboxes_.require_in_range({policy.vcpu, policy.memory_mib});
  const TemplateReference reference = pooled_template(caller, policy.template_name, std::nullopt);
  const TemplateCatalog* catalog = services_.templates.catalog();
  if (catalog != nullptr ? catalog->means_stock({caller.tenant, reference.name})
                         : is_stock_name(reference.name)) {
    if (policy.enabled) co_await resolve(reference);
  } else {
    // It need have no release yet.
    policy.tenant =
        require_catalog(services_.templates).record({caller.tenant, reference.name}).tenant;
  }
  services_.require_serving();
  co_await store_.put(caller.cause, {.policy = policy});
  co_return policy;
}

Task<PoolStatus> PoolRequests::disable(Cause cause, std::string id) {
  const PoolStatus status = status_of(id);
  if (status.plan.managed_by == PoolManager::policy) {
    throw Failure(Errc::conflict, "a policy keeps this pool; disable that");
  }
  if (status.plan.managed_by == PoolManager::flag) {
    throw Failure(Errc::conflict, "the server's --warm keeps this pool; set its target to 0");
  }
  co_await store_.put(std::move(cause),
                      {.pool = PinnedPool{status.key, status.plan.limits, false}});
  co_return status_of(id);
}

Task<void> PoolRequests::remove_all_of(Cause cause, TemplateKey key) {
  for (const PoolSetting& setting : store_.all()) {
    if (setting.tenant() != key.tenant || setting.template_name() != key.name) continue;
    // The template has gone even if this fails, and settings() then leaves the setting out.
    co_await error_from(store_.remove(cause, setting));
  }
}

PoolStatus PoolRequests::status_of(const std::string& id) const {
  services_.require_serving();
  for (PoolStatus& status : pool_.statuses()) {
    if (status.key.id() == id) return std::move(status);
  }
  throw Failure(Errc::not_found, "there is no warm pool " + id);
}

std::vector<std::string> PoolRequests::users_of(const std::string& release) const {
  std::vector<std::string> ids;
  for (const PoolStatus& status : pool_.statuses()) {
    if (status.plan.enabled && status.plan.release == release) ids.push_back(status.key.id());
  }
  return ids;
}

void PoolRequests::require_release_unused(const std::string& release) const {
  if (users_of(release).empty()) return;
  throw Failure(Errc::conflict, "a warm pool uses the release; an operator can disable it");
}

void PoolRequests::require_template_unused(const TemplateKey& key) const {
  const auto pins = [&](const PinnedPool& pool) {
    return pool.enabled && pool.key.tenant == key.tenant && pool.key.template_name == key.name;
  };
  const auto follows = [&](const PoolPolicy& policy) {
    return policy.enabled && policy.tenant == key.tenant && policy.template_name == key.name;
  };
  const PoolSettings all = settings();
  if (std::ranges::any_of(all.pools, pins) || std::ranges::any_of(all.policies, follows)) {
    throw Failure(Errc::conflict, "a warm pool uses '" + key.name +
                                      "'; an operator can end it with `airlock pool rm`");
  }
}

}  // namespace airlock
