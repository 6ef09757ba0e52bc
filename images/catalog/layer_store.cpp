#include "images/catalog/layer_store.hpp"

#include "base/crypto.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

// Part of every cache key. Raise it when the same work starts to give a different layer.
constexpr int layer_procedure = 2;

constexpr std::chrono::hours cache_lifetime{24};

std::optional<CachedWork> read_cache_entry(const Path& entry) {
  const Json stored = Json::parse(read_file(entry).value_or(""), nullptr, false);
  return stored.is_object() ? std::optional(stored.get<CachedWork>()) : std::nullopt;
}

bool has_any(const LayerStack& layers, const std::set<std::string>& digests) {
  return std::ranges::any_of(layers,
                             [&](const Layer& one) { return digests.contains(one.digest); });
}

void hold(LayerStore::Holding& holding, const LayerStack& layers) {
  for (const Layer& layer : layers) holding.layers.emplace(layer.digest, layer);
}

std::string tenant_of(const std::string& entry) { return entry.substr(0, entry.rfind('.')); }

}  // namespace

bool is_older_than(const Path& file, Duration age) {
  return last_write_time(file) + age < std::filesystem::file_time_type::clock::now();
}

void LayerStore::prepare() const {
  make_folder(layers_);
  make_folder(cache_);
}

Path LayerStore::entry_of(const Lease& lease, const Json& work) const {
  // CBOR, since JSON text would give different invalid UTF-8 the same key.
  const std::vector<std::uint8_t> bytes = Json::to_cbor(Json{layer_procedure, work});
  return cache_ / (lease->tenant + '.' + to_hex(sha256(std::string(bytes.begin(), bytes.end()))));
}

LayerStore::Lease LayerStore::new_lease(std::string tenant) {
  const std::scoped_lock alone(listing_);
  return leases_.emplace_back(std::make_shared<Holding>(Holding{std::move(tenant)}));
}

Task<void> LayerStore::keep(Lease lease, LayerStack layers) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(files_);
    hold(*lease, layers);
  });
}

Task<std::optional<CachedWork>> LayerStore::recall(Lease lease, Json work) const {
  co_return co_await blocking(runtime_.pool, [&]() -> std::optional<CachedWork> {
    const Path entry = entry_of(lease, work);
    const std::scoped_lock alone(files_);
    std::optional<CachedWork> found = read_cache_entry(entry);
    if (!found) return std::nullopt;
    for (const Layer& layer : found->layers) {
      if (!exists(file_of(layer))) return std::nullopt;
    }
    hold(*lease, found->layers);
    last_write_time(entry, std::filesystem::file_time_type::clock::now());
    return found;
  });
}

Task<void> LayerStore::remember(Lease lease, Json work, CachedWork result) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(files_);
    replace_file(entry_of(lease, work), to_text(result));
  });
}

Task<void> LayerStore::forget_cache_of(std::string tenant) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(files_);
    for (const std::string& name : list_folder(cache_)) {
      if (tenant_of(name) == tenant) remove_path(cache_ / name);
    }
  });
}

std::map<std::string, std::set<Path>> LayerStore::files_held() const {
  std::map<std::string, std::set<Path>> files;
  const auto add = [&](const std::string& tenant, const Layer& layer) {
    if (!layer.is_stock) files[tenant].insert(file_of(layer));
  };
  for (const std::string& name : list_folder(cache_)) {
    const CachedWork work = read_cache_entry(cache_ / name).value_or(CachedWork{});
    for (const Layer& layer : work.layers) add(tenant_of(name), layer);
  }
  const std::scoped_lock alone(files_);
  const std::scoped_lock listed(listing_);
  for (const Lease& lease : leases_) {
    for (const auto& [digest, layer] : lease->layers) add(lease->tenant, layer);
  }
  return files;
}

Task<Layer> LayerStore::store(Lease lease, Path file, std::string digest) const {
  co_return co_await blocking(runtime_.pool, [&] {
    const Layer layer{digest, file_size(file)};
    permissions(file, std::filesystem::perms(0444));
    sync_path(file);
    const std::scoped_lock alone(files_);
    hold(*lease, {layer});
    if (!exists(file_of(layer))) move_path(file, file_of(layer));
    remove_path(file);
    return layer;
  });
}

Task<void> LayerStore::adopt(Layer layer, Path file) const {
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(files_);
    if (exists(file_of(layer))) return;
    share_file(file, file_of(layer));
    sync_path(layers_);
  });
}

Task<void> LayerStore::collect(std::set<std::string> wanted, std::set<std::string> unwanted) {
  {
    // Only now, since a build that ends later publishes layers that `wanted` lacks.
    const std::scoped_lock alone(listing_);
    leases_.remove_if([](const Lease& lease) { return lease.use_count() == 1; });
  }
  co_await blocking(runtime_.pool, [&] {
    const std::scoped_lock alone(files_);
    {
      const std::scoped_lock listed(listing_);
      for (const Lease& lease : leases_) {
        for (const auto& [digest, layer] : lease->layers) wanted.insert(digest);
      }
    }
    std::erase_if(unwanted, [&](const std::string& digest) { return wanted.contains(digest); });
    std::set<std::string> kept = wanted;
    for (const std::string& name : list_folder(cache_)) {
      const LayerStack layers = read_cache_entry(cache_ / name).value_or(CachedWork{}).layers;
      const auto is_wanted = [&](const Layer& layer) { return wanted.contains(layer.digest); };
      const bool has_tenant = tenant_of(name) != name;
      if (has_tenant && !layers.empty() && std::ranges::all_of(layers, is_wanted)) continue;
      if (!has_tenant || has_any(layers, unwanted) ||
          is_older_than(cache_ / name, cache_lifetime)) {
        remove_path(cache_ / name);
        continue;
      }
      for (const Layer& layer : layers) kept.insert(layer.digest);
    }
    for (const std::string& name : list_folder(layers_)) {
      if (!kept.contains(name)) remove_path(layers_ / name);
    }
  });
}

}  // namespace airlock
