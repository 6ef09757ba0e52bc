#include "http/native/openapi.hpp"

#include "base/json.hpp"

namespace airlock::embedded {

std::string_view openapi_access();
std::string_view openapi_backups();
std::string_view openapi_core();
std::string_view openapi_disk();
std::string_view openapi_files();
std::string_view openapi_fleets();
std::string_view openapi_history();
std::string_view openapi_network();
std::string_view openapi_nodes();
std::string_view openapi_pools();
std::string_view openapi_record();
std::string_view openapi_secrets();
std::string_view openapi_sessions();
std::string_view openapi_steps();
std::string_view openapi_templates();
std::string_view openapi_uploads();
std::string_view openapi_volumes();

}  // namespace airlock::embedded

namespace airlock::http::native {
namespace {

/// Copies the components that `node` refers to, and those that they refer to.
// NOLINTNEXTLINE(misc-no-recursion): the document is our own.
void add_referred(const Json& whole, const Json& node, Json& part) {
  if (node.is_string() && node.get_ref<const std::string&>().starts_with("#/components/")) {
    const Json::json_pointer place(node.get<std::string>().substr(1));
    if (part.contains(place)) return;
    part[place] = whole.at(place);
    add_referred(whole, whole.at(place), part);
  }
  if (!node.is_structured()) return;
  for (const Json& child : node) add_referred(whole, child, part);
}

}  // namespace

const std::string& stable_openapi_document() {
  static const std::string text = [] {
    const Json whole = Json::parse(openapi_document());
    Json part = whole;
    part["paths"] = Json::object();
    part["components"] = {{"securitySchemes", whole["components"]["securitySchemes"]}};
    for (const auto& [path, item] : whole["paths"].items()) {
      for (const auto& [method, operation] : item.items()) {
        if (!operation.contains("x-space-m1-status")) continue;
        part["paths"][path][method] = operation;
        add_referred(whole, operation, part);
      }
    }
    return to_text(part);
  }();
  return text;
}

const std::string& openapi_document() {
  static const std::string text = [] {
    using namespace embedded;
    Json document = Json::object();
    for (const auto part :
         {openapi_access, openapi_backups, openapi_core, openapi_disk, openapi_files,
          openapi_fleets, openapi_history, openapi_network, openapi_nodes, openapi_pools,
          openapi_secrets, openapi_sessions, openapi_steps, openapi_record, openapi_templates,
          openapi_uploads, openapi_volumes}) {
      document.update(Json::parse(part()), true);
    }
    return to_text(document);
  }();
  return text;
}

}  // namespace airlock::http::native
