#include "service/templates/announced_builds.hpp"

#include "images/catalog/template_catalog.hpp"
#include "service/internals.hpp"
#include "service/templates/template_names.hpp"
#include "service/templates/template_rules.hpp"

namespace airlock {
namespace {

constexpr std::size_t announcements_max = 1024;
constexpr std::size_t uploads_remembered = 4096;

/// A sandbox's disk starts empty, but for what ext4 takes.
int disk_mib_with_free(int free_mib) { return free_mib == 0 ? 1 : free_mib + (free_mib / 8) + 128; }

}  // namespace

AnnouncedBuilds::Pending& AnnouncedBuilds::pending_of(const Caller& caller) {
  Pending& pending = tenants_[caller.tenant];
  const Instant oldest = context_.services.runtime.clock.now() - lifetime;
  while (!pending.builds.empty() && pending.builds.front().announced_at < oldest) {
    pending.builds.pop_front();
  }
  return pending;
}

std::string AnnouncedBuilds::announce(const Caller& caller, AnnouncedBuild build) {
  const Services& services = context_.services;
  services.require_serving();
  require_template_name(build.name);
  if (is_reserved_name(build.name)) {
    throw Failure(Errc::conflict, "'" + build.name + "' is a stock template; choose another name");
  }
  for (const std::string& tag : build.tags) require_tag(tag);
  context_.sandboxes.require_in_range(
      {build.size.vcpu, build.size.memory_mib, disk_mib_with_free(build.free_disk_mib)});
  build.id = services.new_id(build_id_prefix);
  build.announced_at = services.runtime.clock.now();
  std::deque<AnnouncedBuild>& builds = pending_of(caller).builds;
  if (builds.size() >= announcements_max) builds.pop_front();
  return builds.emplace_back(std::move(build)).id;
}

bool AnnouncedBuilds::is_waiting(const Caller& caller, const std::string& name,
                                 const std::string& id) {
  return std::ranges::any_of(pending_of(caller).builds, [&](const AnnouncedBuild& build) {
    return build.id == id && build.name == name;
  });
}

std::string AnnouncedBuilds::blob_of(const Caller& caller, const std::string& label) {
  std::deque<Upload>& uploads = pending_of(caller).uploads;
  const auto found = std::ranges::find(uploads, label, &Upload::label);
  if (found == uploads.end()) return {};
  std::rotate(found, found + 1, uploads.end());
  return uploads.back().blob;
}

Task<bool> AnnouncedBuilds::has_files(Caller caller, std::string label) {
  const std::string blob = blob_of(caller, label);
  if (blob.empty()) co_return false;
  co_return co_await require_catalog(context_.services.templates).blobs(caller.tenant).renew(blob);
}

Task<void> AnnouncedBuilds::receive_files(Caller caller, std::string label,
                                          std::function<Task<std::string>()> source) {
  const std::string blob = co_await require_catalog(context_.services.templates)
                               .blobs(caller.tenant)
                               .receive(std::move(source));
  std::deque<Upload>& uploads = pending_of(caller).uploads;
  std::erase_if(uploads, [&](const Upload& upload) { return upload.label == label; });
  if (uploads.size() >= uploads_remembered) uploads.pop_front();
  uploads.push_back({label, blob});
}

Task<void> AnnouncedBuilds::start(Caller caller, std::string name, std::string id, BuildPlan plan) {
  TemplateCatalog& catalog = require_catalog(context_.services.templates);
  for (BuildStep& step : plan.steps) {
    if (step.blob.empty()) continue;
    if (!co_await has_files(caller, step.blob)) {
      throw Failure(Errc::invalid_request,
                    step.title + ": its files were not uploaded, or have expired; build again");
    }
    step.blob_key = std::exchange(step.blob, blob_of(caller, step.blob));
  }
  if (!is_waiting(caller, name, id)) {
    throw Failure(Errc::not_found,
                  "this build does not wait for its steps: it has started already, or two hours "
                  "have passed, or the server has restarted; build again");
  }
  std::deque<AnnouncedBuild>& builds = pending_of(caller).builds;
  const auto found = std::ranges::find(builds, id, &AnnouncedBuild::id);
  const AnnouncedBuild build = std::move(*found);
  builds.erase(found);

  plan.size = build.size;
  plan.disk_mib_min = disk_mib_with_free(build.free_disk_mib);
  plan.network = {.allows_by_default = context_.sandboxes.has_network()};
  const std::optional<Error> refusal =
      co_await error_from(add_template(context_, caller.cause,
                                       {.tenant = caller.tenant,
                                        .name = name,
                                        .created_at = context_.services.runtime.clock.now()}));
  if (refusal && !catalog.records().contains({caller.tenant, name})) throw Failure(*refusal);
  co_await queue_.start(caller, name, {.plan = std::move(plan), .tags = build.tags, .id = id});
}

}  // namespace airlock
