#pragma once

#include "events/template.hpp"
#include "images/templates.hpp"

/// Checks that template requests and builds share. Refusals are thrown.
namespace airlock {

TemplateCatalog& require_catalog(Templates& templates);
void require_template_name(const std::string& name);
void require_tag(const std::string& tag);

}  // namespace airlock
