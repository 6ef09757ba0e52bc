#pragma once

#include <list>
#include <set>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "events/template.hpp"

namespace airlock {

/// What a piece of a build has given.
struct CachedWork {
  LayerStack layers;
  Json value;
};
BOOST_DESCRIBE_STRUCT(CachedWork, (), (layers, value))

/// Stores layers by their digest, and the build cache, which maps a piece of work to its result.
/// It never looks into a layer.
class LayerStore {
 public:
  /// The layers that one build has touched. None is collected while there is a copy of its lease.
  struct Holding {
    std::string tenant;
    std::map<std::string, Layer> layers;  ///< By digest.
  };
  using Lease = std::shared_ptr<Holding>;

  LayerStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), layers_(folder / "layers"), cache_(folder / "cache") {}

  /// Makes the store's folders. Blocks.
  void prepare() const;

  [[nodiscard]] Path file_of(const Layer& layer) const { return layers_ / layer.digest; }

  Lease new_lease(std::string tenant);
  Task<void> keep(Lease lease, LayerStack layers) const;

  /// Looks `work` up in the build cache of the lease's tenant: the same work can give anything, so
  /// one tenant's result must not serve another. `work` must describe all else that it depends on.
  Task<std::optional<CachedWork>> recall(Lease lease, Json work) const;
  Task<void> remember(Lease lease, Json work, CachedWork result) const;
  Task<void> forget_cache_of(std::string tenant) const;
  /// The files that each tenant's cache and running builds keep, except stock layers. Blocks.
  [[nodiscard]] std::map<std::string, std::set<Path>> files_held() const;

  /// Moves a file of the same filesystem in. `digest` is what the host has worked out for it.
  Task<Layer> store(Lease lease, Path file, std::string digest) const;
  Task<void> adopt(Layer layer, Path file) const;

  /// Removes layers that are neither `wanted`, nor leased, nor in a recent cache entry. Those in
  /// `unwanted` go even if recent. Call it without a wait after working out `wanted`.
  Task<void> collect(std::set<std::string> wanted, std::set<std::string> unwanted);

 private:
  [[nodiscard]] Path entry_of(const Lease& lease, const Json& work) const;

  Runtime runtime_;
  Path layers_;
  Path cache_;
  /// Guards the folders and the contents of leases, so that nothing is found and then collected.
  mutable std::mutex files_;
  mutable std::mutex listing_;  ///< Guards `leases_`. It is never held while the disk works.
  std::list<Lease> leases_;
};

/// Whether nothing has written or touched the file for that long.
bool is_older_than(const Path& file, Duration age);

}  // namespace airlock
