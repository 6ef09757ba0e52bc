#pragma once

#include "guest/protocol/image_settings.hpp"
#include "service/templates/layer_packer.hpp"

namespace airlock {

/// An image that grows by a layer at a time. Each comes from the build cache if it can, and
/// otherwise from a sandbox, which starts when it is first needed.
class ImageDraft {
 public:
  using Change = std::function<Task<void>(BuildSandbox&)>;

  explicit ImageDraft(const RunningBuild& build);

  /// Takes the layers and settings of the plan's origin.
  Task<void> begin();

  /// Adds the layer that `change` makes in the sandbox, or that it made in an earlier build.
  /// `work` describes the change.
  Task<void> change_root(Json work, Change change);

  void stop_using_cache() { ignores_cache_ = true; }

  Task<TemplateImage> finish();

  [[nodiscard]] ImageConfig& config() { return image_.config; }
  [[nodiscard]] bool has_stock_root() const {
    return !image_.layers.empty() && image_.layers.front().is_stock;
  }

 private:
  Task<void> take_origin();
  void take_image(const CachedWork& image);
  Task<void> start_sandbox();
  Task<Layer> pack_settings(protocol::ImageSettings settings);

  const RunningBuild& build_;
  const BuildPlan& plan_;
  BuildSandbox sandbox_;
  LayerPacker packer_;
  bool ignores_cache_;
  TemplateCatalog::Hold offer_;
  TemplateImage image_;
  /// The stock template whose snapshot can run the steps, while there is no other layer.
  std::optional<TemplateReference> stock_;
};

}  // namespace airlock
