#pragma once

#include <set>

#include "base/clock.hpp"
#include "events/template.hpp"
#include "images/build/build_plan.hpp"
#include "images/oci/layer_tar.hpp"

namespace airlock {

struct PackedLayer {
  Layer layer;
  LayerShape shape;
};
BOOST_DESCRIBE_STRUCT(PackedLayer, (), (layer, shape))

/// Stores layers by their digest, and the build cache, which maps a step to the layer it made.
/// Every `scratch` is a temporary folder of the caller's, on the same filesystem.
class LayerStore {
 public:
  LayerStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), layers_(folder / "layers"), cache_(folder / "cache") {}

  /// Makes the store's folders. Blocks.
  void prepare() const;

  [[nodiscard]] Path file_of(const Layer& layer) const { return layers_ / layer.digest; }

  /// Looks `work` up in the build cache. `work` must describe all that the layer depends on.
  Task<std::optional<PackedLayer>> recall(Json work) const;
  Task<void> remember(Json work, PackedLayer packed) const;

  /// Converts a tar archive in the OCI layer format into a stored SquashFS layer.
  Task<PackedLayer> pack(Path archive, FolderOverrides below, Path scratch) const;
  Task<void> adopt(Layer layer, Path file) const;

  /// Puts a layer on top of `stack`, and merges two if need be, so that a VM has a drive to spare.
  Task<void> push(LayerStack& stack, PackedLayer packed, Path scratch) const;

  /// Removes layers that are neither `wanted` nor in a recent cache entry. Those in `unwanted` go
  /// even if recent. Blocks, and no build may run meanwhile.
  void collect(const std::set<std::string>& wanted, const std::set<std::string>& unwanted) const;

 private:
  Task<PackedLayer> pack_all(std::vector<Path> archives, LayerDialect dialect,
                             FolderOverrides below, Path scratch) const;
  Task<Layer> merge(Layer lower, Layer upper, Path scratch) const;
  Task<void> run_tool(std::string_view script, Path from, Path to) const;
  [[nodiscard]] Path entry_of(const Json& work) const;

  Runtime runtime_;
  Path layers_;
  Path cache_;
  std::shared_ptr<std::mutex> writing_ = std::make_shared<std::mutex>();
};

/// Whether nothing has written or touched the file for that long.
bool is_older_than(const Path& file, Duration age);

}  // namespace airlock
