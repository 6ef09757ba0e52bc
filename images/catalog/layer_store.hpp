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
  /// The layers that one build has touched. None is collected while there is a copy of it.
  using Lease = std::shared_ptr<std::set<std::string>>;

  LayerStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), layers_(folder / "layers"), cache_(folder / "cache") {}

  /// Makes the store's folders. Blocks.
  void prepare() const;

  [[nodiscard]] Path file_of(const Layer& layer) const { return layers_ / layer.digest; }

  Lease new_lease();
  Task<void> keep(Lease lease, LayerStack layers) const;

  /// Looks `work` up in the build cache. `work` must describe all that the result depends on.
  Task<std::optional<CachedWork>> recall(Lease lease, Json work) const;
  Task<void> remember(Json work, CachedWork result) const;

  /// Moves a file of the same filesystem in. `digest` is what the host has worked out for it.
  Task<Layer> store(Lease lease, Path file, std::string digest) const;
  Task<void> adopt(Layer layer, Path file) const;

  /// Removes layers that are neither `wanted`, nor leased, nor in a recent cache entry. Those in
  /// `unwanted` go even if recent. Call it without a wait after working out `wanted`.
  Task<void> collect(std::set<std::string> wanted, std::set<std::string> unwanted);

 private:
  [[nodiscard]] Path entry_of(const Json& work) const;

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
