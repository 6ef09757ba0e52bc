#include "service/templates/template_rules.hpp"

namespace airlock {
namespace {

constexpr std::size_t name_bytes_max = 128;

}  // namespace

TemplateCatalog& require_catalog(Templates& templates) {
  if (TemplateCatalog* found = templates.catalog()) return *found;
  throw Failure(Errc::failed_precondition, "this server builds no templates");
}

void require_template_name(const std::string& name) {
  if (!name.empty() && name.size() <= name_bytes_max &&
      std::isalnum(static_cast<unsigned char>(name.front())) != 0 &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos) {
    return;
  }
  throw Failure(Errc::invalid_request,
                "a template's name has up to 128 lower-case letters, digits, dots, dashes and "
                "underscores, and starts with a letter or a digit",
                {{"field", "name"}});
}

void require_tag(const std::string& tag) {
  if (attempt([&] { return TemplateReference::parse("any:" + tag); }).error() == nullptr) return;
  throw Failure(Errc::invalid_request,
                "a tag has up to 128 letters, digits, dots, dashes and underscores, and does not "
                "start with a dot or a dash",
                {{"field", "tag"}});
}

}  // namespace airlock
