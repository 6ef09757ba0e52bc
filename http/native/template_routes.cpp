#include "http/native/representations.hpp"

namespace airlock::http::native {
namespace {

Task<Response> list_templates(const Call& call) {
  const PageRequest asked = call.page_request();
  Page<Release> page{call.core.templates()};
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
  for (const Release& release : call.core.templates()) {
    if (release.name == name) co_return json_response(200, describe_template(release));
  }
  throw Failure(Errc::not_found, "there is no template '" + name + "'");
}

}  // namespace

std::vector<Route> template_routes() {
  return {{"GET", "/templates", list_templates}, {"GET", "/templates/{name}", get_template}};
}

}  // namespace airlock::http::native
