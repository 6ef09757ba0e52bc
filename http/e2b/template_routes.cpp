#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <ranges>
#include <set>

#include "events/ids.hpp"
#include "http/e2b/envd_call.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/template_call.hpp"
#include "images/build/no_such_template.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t tag_target_bytes_max = 1024;

/// All that is known of a template, be it a stock one or a user's.
struct TemplateView {
  std::string name;
  std::vector<Release> releases;  ///< One for each tag.
  std::optional<TemplateRecord> record;

  /// The one that the name alone stands for.
  [[nodiscard]] const Release* default_release() const {
    const auto found = std::ranges::find(releases, "latest", &Release::tag);
    return found == releases.end() ? nullptr : &*found;
  }

  /// The newest that gave this release. For a stock one, or if it is forgotten, one is derived.
  [[nodiscard]] BuildRecord build_of(const Release& release) const {
    const std::string digits = release.digest.substr(release.digest.find(':') + 1, 32);
    BuildRecord found{.id = id_from_hex_digits(build_id_prefix, digits).value(),
                      .digest = release.digest,
                      .created_at = release.built_at};
    for (const BuildRecord& build : builds()) {
      if (build.digest == release.digest) found = build;
    }
    return found;
  }

  [[nodiscard]] std::span<const BuildRecord> builds() const {
    return record ? std::span(record->builds) : std::span<const BuildRecord>();
  }

  /// The default release's, or else the last.
  [[nodiscard]] std::optional<BuildRecord> main_build() const {
    if (const Release* release = default_release()) return build_of(*release);
    if (builds().empty()) return std::nullopt;
    return builds().back();
  }
};

std::map<std::string, TemplateView> all_template_views(const Call& call) {
  std::map<std::string, TemplateView> views;
  for (const TemplateRecord* record : call.core.templates().records(call.caller)) {
    views[record->name] = {.name = record->name, .record = *record};
  }
  for (const Release& release : call.core.templates().releases(call.caller)) {
    views[release.name].name = release.name;
    views[release.name].releases.push_back(release);
  }
  return views;
}

TemplateView view_of_template(const Call& call, const std::string& name) {
  std::map<std::string, TemplateView> views = all_template_views(call);
  if (views.contains(name)) return std::move(views.at(name));
  if (call.core.templates().is_usable({call.caller.tenant, name})) return {.name = name};
  const auto names = std::views::keys(views);
  throw no_such_template(name, std::vector<std::string>(names.begin(), names.end()));
}

TemplateView view_in_path(const Call& call) {
  return view_of_template(call, TemplateName::parse(call.parameters.at("name")).name);
}

Json describe_template_build(const TemplateView& view, const BuildRecord& build) {
  MachineSize size = build.size.over(TemplateImage().size);
  std::vector<std::string> tags;
  for (const Release& release : view.releases) {
    if (release.digest != build.digest) continue;
    size = release.default_size;
    if (!release.tag.empty() && view.build_of(release).id == build.id) tags.push_back(release.tag);
  }
  Json described{{"buildID", shown_build_id(build.id)},
                 {"status", shown_build_status(build)},
                 {"createdAt", build.created_at},
                 {"updatedAt", build.ended_at.value_or(build.created_at)},
                 {"cpuCount", size.vcpu},
                 {"memoryMB", size.memory_mib},
                 {"diskSizeMB", size.disk_mib},
                 {"envdVersion", envd_version},
                 {"tags", shown_tags(tags)}};
  if (build.ended_at) described["finishedAt"] = *build.ended_at;
  return described;
}

Json describe_template_view(const TemplateView& view, Instant now) {
  const std::optional<BuildRecord> build = view.main_build();
  Instant created = build ? build->created_at : now;
  if (view.record) created = view.record->created_at;
  const char* status_with_no_build = view.record ? "waiting" : "ready";
  Json described{{"templateID", view.name},
                 {"names", Json::array({view.name})},
                 {"aliases", Json::array({view.name})},
                 {"public", !view.record},
                 {"isDefault", !view.record},
                 {"createdAt", created},
                 {"updatedAt", view.builds().empty() ? created : view.builds().back().created_at},
                 {"createdBy", nullptr},
                 {"lastSpawnedAt", nullptr},
                 {"spawnCount", 0},
                 {"buildCount", view.builds().size()},
                 {"buildStatus", build ? shown_build_status(*build) : status_with_no_build}};
  if (const Release* release = view.default_release()) {
    described["defaultBuild"] = describe_template_build(view, view.build_of(*release));
    if (!release->description.empty()) described["description"] = release->description;
  }
  return described;
}

Task<Response> list_template_views(const Call& call) {
  const PageRequest asked = call.page_request("templates");
  Json items = Json::array();
  for (const auto& [name, view] : all_template_views(call)) {
    const std::optional<BuildRecord> build = view.main_build();
    if (name <= asked.after || !build) continue;
    if (items.size() == asked.limit) {
      co_return call.page_response("templates", items,
                                   items.back()["templateID"].get<std::string>());
    }
    Json item = describe_template_view(view, call.core.runtime().clock.now());
    const Json main = describe_template_build(view, *build);
    for (const char* member : {"buildID", "cpuCount", "memoryMB", "diskSizeMB", "envdVersion"}) {
      item[member] = main[member];
    }
    items.push_back(std::move(item));
  }
  co_return call.page_response("templates", items, std::nullopt);
}

Task<Response> get_template_view(const Call& call) {
  co_return json_response(
      200, describe_template_view(view_in_path(call), call.core.runtime().clock.now()));
}

/// Whether the query lacks the list `filter`, or that has one of `values`.
bool passes_build_filter(const Call& call, const char* filter, const Json& values) {
  const std::optional<std::string> text = call.query(filter);
  if (!text) return true;
  std::set<std::string> wanted;
  boost::split(wanted, *text, boost::is_any_of(","));
  return std::ranges::any_of(
      values, [&](const Json& value) { return wanted.contains(value.get<std::string>()); });
}

Task<Response> list_template_builds(const Call& call) {
  const TemplateView view = view_in_path(call);
  const std::string list = "builds of " + view.name;
  const PageRequest asked = call.page_request(list);
  std::map<std::string, Json, std::greater<>> newest_first;  // An id starts with its time.
  for (const BuildRecord& build : view.builds()) {
    newest_first[shown_build_id(build.id)] = describe_template_build(view, build);
  }
  Json items = Json::array();
  for (const auto& [id, build] : newest_first) {
    if ((!asked.after.empty() && id >= asked.after) ||
        !passes_build_filter(call, "statuses", Json::array({build["status"]})) ||
        !passes_build_filter(call, "tags", build["tags"])) {
      continue;
    }
    if (items.size() == asked.limit) {
      co_return call.page_response(list, items, items.back()["buildID"].get<std::string>());
    }
    items.push_back(build);
  }
  co_return call.page_response(list, items, std::nullopt);
}

Task<Response> look_up_alias(const Call& call) {
  const std::string& written = call.parameters.at("name");
  const TemplateName asked = TemplateName::parse(written);
  const TemplateView view = view_of_template(call, asked.name);
  const bool has_tag = view.record ? view.record->tags.contains(asked.tag) : asked.tag == "latest";
  if (!call.core.templates().is_usable({call.caller.tenant, asked.name}) ||
      (written != asked.name && !has_tag)) {
    throw Failure(Errc::not_found, "no build of '" + written + "' has succeeded");
  }
  co_return json_response(200, {{"templateID", view.name}, {"public", !view.record}});
}

Task<Response> list_template_tags(const Call& call) {
  const TemplateView view = view_in_path(call);
  Json tags = Json::array();
  for (const Release& release : view.releases) {
    if (release.tag.empty()) continue;
    const BuildRecord build = view.build_of(release);
    tags.push_back({{"tag", shown_tag(release.tag)},
                    {"buildID", shown_build_id(build.id)},
                    {"createdAt", build.ended_at.value_or(build.created_at)}});
  }
  co_return json_response(200, tags);
}

std::vector<std::string> required_tags_in(const Field& body) {
  if (body["tags"].array().empty()) body["tags"].refuse("may not be empty");
  return read_template_tags(body["tags"]);
}

Task<Response> assign_template_tags(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"target", "tags"});
  const TemplateName target = TemplateName::parse(body["target"].text(tag_target_bytes_max));
  const std::string digest = co_await call.core.templates().copy_tag(
      call.caller.cause, {call.caller.tenant, target.name}, target.tag, required_tags_in(body));
  const BuildRecord build = view_of_template(call, target.name).build_of({.digest = digest});
  co_return json_response(201,
                          {{"buildID", shown_build_id(build.id)}, {"tags", body["tags"].json()}});
}

Task<Response> remove_template_tags(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"name", "tags"});
  const TemplateName target = TemplateName::parse(body["name"].text(tag_target_bytes_max));
  co_await call.core.templates().remove_tags(call.caller.cause, {call.caller.tenant, target.name},
                                             required_tags_in(body));
  co_return Response{204};
}

}  // namespace

std::vector<Route> template_routes() {
  std::vector<Route> routes = template_build_routes();
  routes.insert(routes.end(),
                {{"GET", "/templates", list_template_views, Access::reader},
                 {"GET", "/v2/templates", list_template_views, Access::reader},
                 {"GET", "/v2/templates/{name}*", get_template_view, Access::reader},
                 {"GET", "/templates/aliases/{name}*", look_up_alias, Access::reader},
                 {"POST", "/templates/tags", assign_template_tags},
                 {"DELETE", "/templates/tags", remove_template_tags},
                 {"GET", "/templates/{name}*/tags", list_template_tags, Access::reader},
                 {"GET", "/templates/{name}*/builds", list_template_builds, Access::reader}});
  return routes;
}

}  // namespace airlock::http::e2b
