#include "actors/template_requests.hpp"
#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

Json describe_template(const Release& release) {
  Json snapshots = Json::array();
  for (const auto& [size, key] : release.snapshots) {
    snapshots.push_back(
        {{"vcpu", size.vcpu}, {"memory_mib", size.memory_mib}, {"snapshot_hash", key}});
  }
  const Json variant{{"reference", release.name + ':' + release.tag},
                     {"content_hash", release.digest},
                     {"runtime", nullptr},
                     {"arch", "x86_64"},
                     {"built_at", release.built_at},
                     {"artifact_size_bytes", release.root_bytes},
                     {"has_base_snapshot", !snapshots.empty()},
                     {"base_snapshot_size_bytes", nullptr},
                     {"snapshots", snapshots},
                     {"resources", release.default_size}};
  return {{"name", release.name},
          {"description", release.description},
          {"variants", Json::array({variant})},
          {"created_at", release.built_at},
          {"updated_at", release.built_at}};
}

Task<Response> list_templates(const Call& call) {
  const PageRequest asked = call.page_request();
  Page<Release> page{call.core.templates().releases()};
  std::ranges::sort(page.items, {}, &Release::name);
  std::erase_if(page.items, [&](const Release& release) { return release.name <= asked.after; });
  if (page.items.size() > asked.limit) {
    page.items.resize(asked.limit);
    page.next = page.items.back().name;
  }
  co_return call.page_response(page, describe_template);
}

Task<Response> get_template(const Call& call) {
  const std::string& name = call.parameters.at("name");
  for (const Release& release : call.core.templates().releases()) {
    if (release.name == name) co_return json_response(200, describe_template(release));
  }
  throw Failure(Errc::not_found, "there is no template '" + name + "'");
}

}  // namespace

std::vector<Route> template_routes() {
  return {{"GET", "/templates", list_templates}, {"GET", "/templates/{name}", get_template}};
}

}  // namespace airlock::http::native
