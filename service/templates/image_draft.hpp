#pragma once

#include "guest/protocol/image_settings.hpp"
#include "images/catalog/template_catalog.hpp"
#include "images/oci/image_pull.hpp"
#include "service/templates/build_sandbox.hpp"

namespace airlock {

/// Throws if a template may not have that many bytes of variables.
void require_few_variables(const Variables& variables);

/// An image that grows by a layer at a time. Each comes from the build cache if it can, and
/// otherwise from a sandbox, which starts when it is first needed.
class ImageDraft {
 public:
  using Change = std::function<Task<void>(BuildSandbox&)>;

  ImageDraft(const RequestContext& context, TemplateCatalog& catalog, std::string tenant,
             const std::string& build, const BuildPlan& plan, BuildLog& log);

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
  Task<void> take_image(PulledImage pulled);
  Task<void> start_sandbox();
  Task<Layer> pack_settings(protocol::ImageSettings settings);

  const Services& services_;
  TemplateCatalog& catalog_;
  const LayerStore& layers_;
  BlobStore& blobs_;
  std::string tenant_;
  const BuildPlan& plan_;
  BuildLog& log_;
  Path scratch_;
  std::string offered_name_;
  BuildSandbox sandbox_;
  bool ignores_cache_;
  TemplateCatalog::Hold offer_;
  TemplateImage image_;
  std::string stock_;  ///< The stock template that it started from, if any.
};

}  // namespace airlock
