#pragma once

#include "events/template.hpp"
#include "images/templates.hpp"

/// What the editing of templates and their builds both insist on. Refusals are thrown.
namespace airlock {

TemplateCatalog& require_catalog(Templates& templates);
void require_template_name(const std::string& name);
void require_tag(const std::string& tag);

}  // namespace airlock
