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

/// Layers by their content, and the build cache, which says what work gave which layer.
/// `scratch` is always a folder of the caller's on the same filesystem.
class LayerStore {
 public:
  LayerStore(Runtime runtime, const Path& folder)
      : runtime_(std::move(runtime)), layers_(folder / "layers"), cache_(folder / "cache") {}

  /// It blocks.
  void prepare() const;

  [[nodiscard]] Path file_of(const Layer& layer) const { return layers_ / layer.digest; }

  /// `work` describes all that the layer depends on.
  Task<std::optional<PackedLayer>> recall(Json work) const;
  Task<void> remember(Json work, PackedLayer packed) const;

  /// Makes a layer of an archive in the OCI's format.
  Task<PackedLayer> pack(Path archive, UnusualFolders below, Path scratch) const;
  Task<void> adopt(Layer layer, Path file) const;

  /// Puts a layer on top, and merges others if need be, so that a VM has a drive left for one more.
  Task<void> push(LayerStack& stack, PackedLayer packed, Path scratch) const;

  /// Removes what is neither `wanted` nor recently cached; what is `unwanted` need not be old.
  /// It blocks, and no build may run meanwhile.
  void collect(const std::set<std::string>& wanted, const std::set<std::string>& unwanted) const;

 private:
  Task<PackedLayer> pack_all(std::vector<Path> archives, LayerDialect dialect, UnusualFolders below,
                             Path scratch) const;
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
