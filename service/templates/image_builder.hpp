#pragma once

#include "images/catalog/template_catalog.hpp"
#include "service/request_context.hpp"
#include "service/templates/build_log.hpp"

namespace airlock {

/// Carries out a plan for a tenant. It leaves its sandbox and scratch folder for the caller to
/// remove, who must also hold the catalog for a build. It keeps `stage` at the stage that it is in.
Task<TemplateImage> build_image(RequestContext context, TemplateCatalog& catalog,
                                std::string tenant, std::string build, const BuildPlan& plan,
                                BuildLog& log, std::string& stage);

}  // namespace airlock
