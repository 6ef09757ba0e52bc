#pragma once

#include "events/template.hpp"

/// Between a template's settings and the `config` of an image, as Docker spells it.
namespace airlock {

/// Throws if a template may not have that many bytes of variables.
void require_few_variables(const Variables& variables);

Json docker_config_of(const ImageConfig& config);
/// Replaces all but the services and systemd. Throws `invalid_request` if it is malformed.
void take_docker_config(const Json& given, ImageConfig& config);

/// Makes the template run its ENTRYPOINT and CMD, and wait for its HEALTHCHECK unless `asked` has
/// a ready check. No value if they only start systemd. Throws if the image has neither.
std::optional<TemplateService> entrypoint_service(const ImageConfig& config, TemplateService asked);

}  // namespace airlock
