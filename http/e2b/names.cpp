#include "http/e2b/names.hpp"

#include "events/ids.hpp"
#include "service/core.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::e2b {

std::string core_sandbox_id(std::string_view text) {
  if (is_id(text, id_prefix::sandbox)) return std::string(text);
  if (std::optional<std::string> id = id_from_hex_digits(id_prefix::sandbox, text)) return *id;
  throw Failure(Errc::not_found, "there is no such sandbox; an id has 32 hex digits");
}

TemplateName TemplateName::parse(std::string_view text) {
  const TemplateReference reference = TemplateReference::parse(text);
  if (!reference.digest_prefix.empty()) {
    throw Failure(Errc::invalid_request, "a template is written as name or name:tag");
  }
  return {reference.name, core_tag(reference.tag)};
}

std::string core_tag(const std::string& shown) { return shown == "default" ? "latest" : shown; }
std::string shown_tag(const std::string& core) { return core == "latest" ? "default" : core; }

}  // namespace airlock::http::e2b
