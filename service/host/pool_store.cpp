#include "service/host/pool_store.hpp"

#include <spdlog/spdlog.h>

#include "events/log/json_file.hpp"

namespace airlock {

PoolStore::PoolStore(const Runtime& runtime, DataDirectory data, Entities& entities,
                     Templates& templates)
    : runtime_(runtime),
      data_(std::move(data)),
      templates_(templates),
      entities_(runtime, entities, {[this](const PoolSetting& /*setting*/) { on_change(); }}) {}

void PoolStore::load(const Views& views) {
  for (PoolSetting& setting : views.all<PoolSetting>(pool_stream_prefix))
    entities_.remember(std::move(setting));
}

std::vector<PoolSetting> PoolStore::read_old_settings() const {
  const Path file = data_.root() / old_pool_settings_file;
  const Instant now = runtime_.clock.now();
  PoolSettings old;
  try {
    read_json_file(file, 1, [&](const Json& stored) { old = stored.get<PoolSettings>(); });
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
    spdlog::error("{}, or set the warm pools again. It is set aside as {}", failure.what(),
                  data_.set_aside(file, now).string());
  }
  // 0.1.0 left those of deleted templates in its file.
  drop_orphaned_pools(old, {templates_.catalog()});
  std::vector<PoolSetting> settings;
  settings.reserve(old.pools.size() + old.policies.size());
  for (const PinnedPool& pool : old.pools) settings.push_back({.pool = pool});
  for (const PoolPolicy& policy : old.policies) settings.push_back({.policy = policy});
  Instant created_at = now - Duration(settings.size());  // So that they keep their order.
  for (PoolSetting& setting : settings) setting.created_at = created_at += Duration(1);
  return settings;
}

Task<void> PoolStore::recover() {
  if (std::exchange(has_recovered_, true)) co_return;
  std::optional<Error> error;
  for (PoolSetting& old :
       co_await blocking(runtime_.pool, [this] { return read_old_settings(); })) {
    if (entities_.all().contains(stream_of(old))) continue;
    if (auto failure = co_await error_from(entities_.adopt(std::move(old))))
      error = std::move(failure);
  }
  // A server must start on a full disk too. The file then stays for the next start.
  if (error) co_return spdlog::warn("cannot put the warm pools into the log: {}", error->message);
  co_await blocking(runtime_.pool, [this] { remove_path(data_.root() / old_pool_settings_file); });
}

std::vector<PoolSetting> PoolStore::all() const {
  std::vector<PoolSetting> settings;
  for (const auto& [id, setting] : entities_.all()) {
    if (setting.exists()) settings.push_back(setting);
  }
  std::ranges::sort(settings, {},
                    [](const PoolSetting& each) { return std::tie(each.created_at, each.id); });
  return settings;
}

Task<void> PoolStore::put(Cause cause, PoolSetting setting) {
  const std::string id = stream_of(setting);
  std::vector<PoolSetting> others = all();
  std::erase_if(others, [&](const PoolSetting& other) {
    return other.id == id || other.pool.has_value() != setting.pool.has_value();
  });
  if (others.size() >= settings_max) {
    const auto disabled = std::ranges::find(others, false, &PoolSetting::is_enabled);
    if (disabled == others.end()) {
      throw Failure(Errc::conflict,
                    fmt::format("there are {} of these already; disable one", settings_max));
    }
    co_await remove(cause, *disabled);
  }
  co_await entities_.put(std::move(cause), [&] {
    const auto known = entities_.all().find(id);
    const bool replaces = known != entities_.all().end() && known->second.exists();
    setting.created_at = replaces ? known->second.created_at : runtime_.clock.now();
    return setting;
  });
}

Task<void> PoolStore::remove(Cause cause, PoolSetting setting) {
  co_await entities_.put(std::move(cause),
                         [&] { return entities_.all().at(setting.id).deleted(); });
}

}  // namespace airlock
