#include "http/native/openapi.hpp"

#include "base/json.hpp"

namespace airlock::embedded {

std::string_view openapi_access();
std::string_view openapi_backups();
std::string_view openapi_core();
std::string_view openapi_disk();
std::string_view openapi_files();
std::string_view openapi_history();
std::string_view openapi_network();
std::string_view openapi_nodes();
std::string_view openapi_pools();
std::string_view openapi_record();
std::string_view openapi_secrets();
std::string_view openapi_sessions();
std::string_view openapi_steps();
std::string_view openapi_templates();

}  // namespace airlock::embedded

namespace airlock::http::native {

const std::string& openapi_document() {
  static const std::string text = [] {
    using namespace embedded;
    Json document = Json::object();
    for (const auto part :
         {openapi_access, openapi_backups, openapi_core, openapi_disk, openapi_files,
          openapi_history, openapi_network, openapi_nodes, openapi_pools, openapi_secrets,
          openapi_sessions, openapi_steps, openapi_record, openapi_templates}) {
      document.update(Json::parse(part()), true);
    }
    return to_text(document);
  }();
  return text;
}

}  // namespace airlock::http::native
