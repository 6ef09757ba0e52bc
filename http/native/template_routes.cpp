#include <ranges>

#include "http/native/representations.hpp"
#include "images/build/no_such_template.hpp"
#include "service/host/disk_use_requests.hpp"
#include "service/templates/template_requests.hpp"

namespace airlock::http::native {
namespace {

using Variants = std::vector<Release>;
using BaseSnapshotSizes = std::map<std::string, std::int64_t>;

Json describe_variant(const Release& release, const BaseSnapshotSizes& sizes) {
  Json snapshots = Json::array();
  std::optional<std::int64_t> snapshot_bytes;
  for (const auto& [size, key] : release.snapshots) {
    if (sizes.contains(key)) snapshot_bytes = snapshot_bytes.value_or(0) + sizes.at(key);
    snapshots.push_back(
        {{"vcpu", size.vcpu}, {"memory_mib", size.memory_mib}, {"snapshot_hash", key}});
  }
  return {{"reference",
           release.name + (release.tag.empty() ? '@' + release.digest : ':' + release.tag)},
          {"content_hash", release.digest},
          {"runtime", nullptr},
          {"arch", "x86_64"},
          {"built_at", release.built_at},
          {"artifact_size_bytes", release.root_bytes},
          {"has_base_snapshot", !snapshots.empty()},
          {"base_snapshot_size_bytes", snapshot_bytes},
          {"snapshots", snapshots},
          {"resources", release.default_size}};
}

Json describe_template(const Variants& releases, const BaseSnapshotSizes& sizes) {
  Json variants = Json::array();
  for (const Release& release : releases) variants.push_back(describe_variant(release, sizes));
  const auto [oldest, newest] = std::ranges::minmax_element(releases, {}, &Release::built_at);
  return {{"name", newest->name},
          {"description", newest->description.empty() ? Json() : Json(newest->description)},
          {"variants", variants},
          {"created_at", oldest->built_at},
          {"updated_at", newest->built_at}};
}

std::map<std::string, Variants> templates_by_name(const Call& call) {
  std::map<std::string, Variants> all;
  for (const Release& release : call.core.templates().releases(call.caller))
    all[release.name].push_back(release);
  return all;
}

Task<Response> list_templates(const Call& call) {
  const PageRequest asked = call.page_request();
  Page<Variants> page;
  for (auto& [name, variants] : templates_by_name(call)) {
    if (name > asked.after) page.items.push_back(std::move(variants));
  }
  if (page.items.size() > asked.limit) {
    page.items.resize(asked.limit);
    page.next = page.items.back().front().name;
  }
  Variants listed;
  for (const Variants& variants : page.items)
    std::ranges::copy(variants, std::back_inserter(listed));
  const BaseSnapshotSizes sizes = co_await call.core.disk_use().base_snapshot_sizes(listed);
  co_return call.page_response(
      page, [&](const Variants& variants) { return describe_template(variants, sizes); });
}

Task<Response> get_template(const Call& call) {
  const std::string& name = call.parameters.at("name");
  const std::map<std::string, Variants> all = templates_by_name(call);
  if (!all.contains(name)) {
    const auto names = std::views::keys(all);
    throw no_such_template(name, std::vector<std::string>(names.begin(), names.end()));
  }
  const BaseSnapshotSizes sizes = co_await call.core.disk_use().base_snapshot_sizes(all.at(name));
  co_return json_response(200, describe_template(all.at(name), sizes));
}

}  // namespace

std::vector<Route> template_routes() {
  return {{"GET", "/templates", list_templates, Access::reader},
          {"GET", "/templates/{name}", get_template, Access::reader}};
}

}  // namespace airlock::http::native
