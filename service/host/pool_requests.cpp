#include "service/host/pool_requests.hpp"

#include <spdlog/spdlog.h>

#include "images/catalog/template_catalog.hpp"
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

template <class Setting, class Predicate>
void replace_or_add(std::vector<Setting>& settings, const Setting& setting, Predicate is_same) {
  if (const auto found = std::ranges::find_if(settings, is_same); found != settings.end()) {
    *found = setting;
    return;
  }
  if (settings.size() >= PoolRequests::settings_max) {
    const auto disabled = std::ranges::find(settings, false, &Setting::enabled);
    if (disabled == settings.end()) {
      throw Failure(Errc::conflict, fmt::format("there are {} of these already; disable one",
                                                PoolRequests::settings_max));
    }
    settings.erase(disabled);
  }
  settings.push_back(setting);
}

}  // namespace

Task<void> PoolRequests::recover() {
  settings_ = co_await services_.on_pool([this] { return read_pool_settings(services_.data); });
  co_await remove_unclaimed_vms(services_);
}

void PoolRequests::start() {
  if (TemplateCatalog* catalog = services_.templates.catalog()) {
    sources_.catalog = catalog;
    catalog->on_change = [this] { replan(); };
  }
  preparing_ = true;
  spawn(services_.runtime.io, pool_.maintain());
  spawn(services_.runtime.io, prepare_stock_until_done());
}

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

  std::set<std::string> names;
  for (const PinnedPool& pool : settings_.pools) {
    if (pool.enabled && pool.key.tenant.empty()) names.insert(pool.key.template_name);
  }
  for (const PoolPolicy& policy : settings_.policies) {
    if (policy.enabled && policy.tenant.empty()) names.insert(policy.template_name);
  }
  for (const std::string& name : names) {
    co_await resolve({.name = name});
    replan();
  }
}

Task<StockUpdates> PoolRequests::refresh_stock(bool only_checks) {
  services_.require_serving();
  TemplateCatalog& catalog = require_catalog(services_.templates);
  if (only_checks) co_return co_await catalog.find_stock_updates();
  co_await services_.require_disk_room();
  const StockUpdates updates = co_await catalog.refresh_stock();
  if (std::ranges::any_of(updates, [](const auto& part) { return !part.second.empty(); })) {
    for (const Release& release : catalog.releases("")) {
      if (sources_.stock.contains(release.name)) sources_.stock[release.name] = release;
    }
    replan();
    pool_.renew();
  }
  co_return updates;
}

Task<Release> PoolRequests::resolve(TemplateReference reference) {
  Release release = co_await services_.templates.resolve(std::move(reference));
  if (release.tenant.empty()) sources_.stock[release.name] = release;
  co_return release;
}

void PoolRequests::replan() {
  drop_orphaned_pools(settings_, sources_);
  pool_.set_plans(plan_pools(settings_, services_.settings.warm_machines, sources_));
}

Task<void> PoolRequests::change(std::function<void(PoolSettings&)> edit) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  services_.require_serving();
  PoolSettings changed = settings_;
  edit(changed);
  co_await services_.on_pool([&] { write_pool_settings(services_.data, changed); });
  settings_ = std::move(changed);
  replan();
}

Task<PoolStatus> PoolRequests::put(Caller caller, PinnedPoolRequest request) {
  sandboxes_.require_in_range(request.size);
  const Release release =
      co_await resolve(pooled_template(caller, request.template_name, request.digest));
  const PinnedPool pool{PoolKey::of(release, request.size.over(release.default_size)),
                        request.limits, request.enabled};
  co_await change([&](PoolSettings& settings) {
    replace_or_add(settings.pools, pool,
                   [&](const PinnedPool& other) { return other.key == pool.key; });
  });
  co_return status_of(pool.key.id());
}

Task<PoolPolicy> PoolRequests::put(Caller caller, PoolPolicy policy) {
  sandboxes_.require_in_range({policy.vcpu, policy.memory_mib});
  const TemplateReference reference = pooled_template(caller, policy.template_name, std::nullopt);
  if (StockTemplates::is_stock(reference.name)) {
    if (policy.enabled) co_await resolve(reference);
  } else {
    // It need have no release yet.
    policy.tenant =
        require_catalog(services_.templates).record({caller.tenant, reference.name}).tenant;
  }
  const auto subject_of = [](const PoolPolicy& one) {
    return std::tie(one.tenant, one.template_name, one.vcpu, one.memory_mib);
  };
  co_await change([&](PoolSettings& settings) {
    replace_or_add(settings.policies, policy, [&](const PoolPolicy& other) {
      return subject_of(other) == subject_of(policy);
    });
  });
  co_return policy;
}

Task<PoolStatus> PoolRequests::disable(std::string id) {
  co_await change([&](PoolSettings& settings) {
    const PoolStatus status = status_of(id);
    if (status.plan.managed_by == PoolManager::policy) {
      throw Failure(Errc::conflict, "a policy keeps this pool; disable that");
    }
    if (status.plan.managed_by == PoolManager::flag) {
      throw Failure(Errc::conflict, "the server's --warm keeps this pool; set its target to 0");
    }
    for (PinnedPool& pool : settings.pools) {
      if (pool.key == status.key) pool.enabled = false;
    }
  });
  co_return status_of(id);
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

void PoolRequests::require_template_unused(const std::string& tenant,
                                           const std::string& name) const {
  const auto pins = [&](const PinnedPool& pool) {
    return pool.enabled && pool.key.tenant == tenant && pool.key.template_name == name;
  };
  const auto follows = [&](const PoolPolicy& policy) {
    return policy.enabled && policy.tenant == tenant && policy.template_name == name;
  };
  if (std::ranges::any_of(settings_.pools, pins) ||
      std::ranges::any_of(settings_.policies, follows)) {
    throw Failure(Errc::conflict,
                  "a warm pool uses '" + name + "'; an operator can end it with `airlock pool rm`");
  }
}

}  // namespace airlock
