#pragma once

#include "images/build/build_plan.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/request_context.hpp"
#include "service/templates/build_log.hpp"

namespace airlock {

class KeptBuilders;

/// What the parts of one build share.
struct RunningBuild {
  RequestContext context;
  TemplateCatalog& catalog;
  KeptBuilders& kept_builders;
  std::string tenant;
  std::string id;
  const BuildPlan& plan;
  BuildLog& log;
  LayerStore::Lease lease;

  [[nodiscard]] Path scratch() const { return catalog.scratch_of(id); }
  [[nodiscard]] Task<Path> upload(std::string digest) const {
    return catalog.blobs(tenant).find(std::move(digest));
  }

  [[nodiscard]] Task<std::optional<CachedWork>> recall(const Json& work) const {
    return catalog.layers().recall(lease, work);
  }
  [[nodiscard]] Task<void> remember(const Json& work, CachedWork result) const {
    return catalog.layers().remember(lease, work, std::move(result));
  }

  /// As in Docker, a step is run again for other secrets, but not for a new value.
  [[nodiscard]] Json secret_names() const {
    Json names = Json::array();
    for (const AttachedSecret& secret : plan.secrets)
      names.push_back({secret.variable, secret.name});
    return names;
  }
};

}  // namespace airlock
