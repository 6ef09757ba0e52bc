#include "cluster/sharing/cluster_catalog.hpp"

#include <spdlog/spdlog.h>

#include "cluster/sharing/shared_value.hpp"

namespace airlock::cluster {
namespace {

constexpr std::string_view template_keys = "templates/";
constexpr std::chrono::seconds shared_tidying_interval{30};

// etcd takes 1.5 MiB. The rest is left for the builds that are under way to end.
constexpr std::size_t shared_template_bytes_max = 1024 * 1024;

Instant last_built(const TemplateRecord& record) {
  Instant last = record.created_at;
  // Not by its releases, or deleting one would make a record look older.
  for (const BuildRecord& build : record.builds)
    last = std::max(last, build.ended_at.value_or(build.created_at));
  return last;
}

/// Whether the change adds the release, or ends a build that has given it again.
bool is_published(const ReleaseRecord& release, const TemplateRecord& before,
                  const TemplateRecord& after) {
  const auto builds_of_it = [&](const TemplateRecord& record) {
    return std::ranges::count(record.builds, std::optional(release.digest), &BuildRecord::digest);
  };
  return std::ranges::count(before.releases, release.id, &ReleaseRecord::id) == 0 ||
         builds_of_it(after) > builds_of_it(before);
}

std::string etcd_key_of(const TemplateKey& key) {
  return std::string(template_keys) + key.tenant + '/' + key.name;
}

TemplateKey template_key_in(const std::string& key) {
  const std::size_t slash = key.rfind('/');
  return {key.substr(template_keys.size(), slash - template_keys.size()), key.substr(slash + 1)};
}

}  // namespace

ClusterCatalog::ClusterCatalog(const NodeSurroundings& around, const Neighbours& neighbours,
                               TemplateCatalog& catalog)
    : runtime_(around.core.runtime()),
      coordinator_(around.coordinator),
      neighbours_(neighbours),
      catalog_(catalog),
      files_(around, neighbours, catalog),
      replica_(runtime_, around.coordinator, neighbours, std::string(template_keys),
               [this](const Entry& entry) { apply(entry); }),
      edited_(runtime_.io) {
  catalog.share_through(*this);
}

void ClusterCatalog::apply(const Entry& entry) {
  const TemplateKey key = template_key_in(entry.key);
  if (entry.is_removed) {
    shared_.erase(key);
  } else {
    auto shared = from_shared_value<SharedTemplate>(entry);
    require_known_version("template record", shared.record.version, TemplateRecord().version);
    shared_[key] = std::move(shared);
  }
  if (is_mirroring_) catalog_.mirror(key, shared_record(key));
}

Task<void> ClusterCatalog::require_bringable() const {
  for (const auto& [key, record] : std::map(catalog_.records())) {
    const std::optional<Entry> entry = co_await coordinator_.get(etcd_key_of(key));
    if (!entry || from_shared_value<SharedTemplate>(*entry).record.created_at == record.created_at)
      continue;
    throw Failure(Errc::failed_precondition,
                  fmt::format("the template '{}' of the tenant '{}' has the name of one in the "
                              "cluster; delete it on this host, started without --etcd",
                              key.name, key.tenant));
  }
}

// A node of an earlier cluster has only the layers that it has built or used.
Task<std::set<std::string>> ClusterCatalog::releases_with_layers(TemplateRecord record) const {
  std::set<std::string> ids;
  for (const ReleaseRecord& release : record.releases) {
    if ((co_await files_.missing_of(release.image.all_layers())).empty()) ids.insert(release.id);
  }
  co_return ids;
}

Task<void> ClusterCatalog::claim_builds(TemplateRecord& record) const {
  const std::string node = neighbours_.node().name();
  co_await blocking(runtime_.pool, [&] {
    for (BuildRecord& build : record.builds) {
      if (build.node.empty() || !build.ended() || exists(catalog_.log_of(build.id)))
        build.node = node;
    }
  });
}

Task<void> ClusterCatalog::bring_along() {
  std::map<TemplateKey, TemplateRecord> own = catalog_.records();
  for (auto& [key, record] : own) {
    spdlog::info("bringing the template {} of the tenant {} into the cluster", key.name,
                 key.tenant);
    co_await claim_builds(record);
    // A node that was down during a build may have brought the template already.
    const auto keep_newer = [&record](std::optional<TemplateRecord>& stored) {
      if (!stored || last_built(record) > last_built(*stored)) stored = record;
    };
    const std::set<std::string> whole = co_await releases_with_layers(record);
    const auto is_whole = [&whole](const ReleaseRecord& release, const TemplateRecord& /*edited*/) {
      return whole.contains(release.id);
    };
    co_await edit_and_shelve(key, keep_newer, is_whole);
    const TemplateRecord brought = shared_record(key).value_or(TemplateRecord{});
    for (const ReleaseRecord& release : brought.releases) {
      if (is_shelved(key, release.id)) continue;
      spdlog::warn(
          "{}@{} of the tenant {} lacks layers; unless another node brings them, build it again",
          key.name, release.digest, key.tenant);
    }
  }
}

Task<void> ClusterCatalog::load() {
  co_await replica_.catch_up();
  is_mirroring_ = true;
  std::set<TemplateKey> keys;
  for (const auto& [key, record] : catalog_.records()) keys.insert(key);
  for (const auto& [key, shared] : shared_) keys.insert(key);
  for (const TemplateKey& key : keys) catalog_.mirror(key, shared_record(key));
}

void ClusterCatalog::follow() {
  replica_.follow();
  spawn(runtime_.io, keep_tidy());
}

std::optional<TemplateRecord> ClusterCatalog::shared_record(const TemplateKey& key) const {
  const auto found = shared_.find(key);
  return found == shared_.end() ? std::nullopt : std::optional(found->second.record);
}

bool ClusterCatalog::is_shelved(const TemplateKey& key, const std::string& release) const {
  return shared_.contains(key) && shared_.at(key).shelved.contains(release);
}

Step ClusterCatalog::storing(const TemplateKey& key, const std::optional<TemplateRecord>& record,
                             const Uploads& uploads) const {
  Step step{{replica_.guard_of(etcd_key_of(key))}};
  SharedTemplate shared{record.value_or(TemplateRecord{})};
  std::map<std::string, UploadedRelease> unused;
  if (shared_.contains(key)) unused = shared_.at(key).shelved;
  for (const ReleaseRecord& release : shared.record.releases) {
    if (shared.shelved.insert(unused.extract(release.id)).inserted) continue;
    if (!uploads.contains(release.id)) continue;
    const ReleaseFiles::Upload& upload = uploads.at(release.id);
    shared.shelved[release.id] = upload.shelved;
    step.guards.push_back(upload.loose);
    step.changes.push_back({upload.loose.key});
  }
  const bool is_as_before =
      shared_.contains(key) ? record && Json(shared) == Json(shared_.at(key)) : !record;
  if (is_as_before) return {};
  const std::string value = to_shared_value(shared);
  if (!uploads.empty() && value.size() > shared_template_bytes_max) {
    throw Failure(Errc::conflict,
                  "'" + key.name + "' has too many releases for a cluster; delete some");
  }
  step.changes.push_back({etcd_key_of(key), record ? std::optional(value) : std::nullopt});

  std::vector<std::string> holders;
  holders.reserve(unused.size());
  for (const auto& [id, release] : unused) holders.push_back(release.holder);
  if (!holders.empty()) step.changes.push_back(files_.letting_go_of(holders));
  return step;
}

Task<void> ClusterCatalog::edit(TemplateKey key, Edit edit) {
  const auto is_built_here = [this, &key](const ReleaseRecord& release,
                                          const TemplateRecord& edited) {
    return is_published(release, shared_record(key).value_or(TemplateRecord{}), edited);
  };
  co_await edit_and_shelve(key, std::move(edit), is_built_here);
}

Task<void> ClusterCatalog::edit_and_shelve(TemplateKey key, Edit edit,
                                           ReleaseFilter has_layers_here) {
  const ScopeExit tidy_after([this] {
    may_have_loose_files_ = true;
    edited_.notify();
  });
  Uploads uploads;
  std::vector<ReleaseRecord> unshelved;
  const auto draft = [&] {
    std::optional<TemplateRecord> record = shared_record(key);
    edit(record);
    if (record) unshelved = record->releases;
    std::erase_if(unshelved, [&](const ReleaseRecord& release) {
      return is_shelved(key, release.id) || uploads.contains(release.id) ||
             !has_layers_here(release, *record);
    });
    return unshelved.empty() ? storing(key, record, uploads) : Step{};
  };
  for (co_await replica_.change(draft); !unshelved.empty(); co_await replica_.change(draft)) {
    for (const ReleaseRecord& release : std::exchange(unshelved, {})) {
      uploads.emplace(release.id, co_await files_.upload(release.image.all_layers()));
    }
  }
}

StoredFile ClusterCatalog::stored_file_of(const Layer& layer) const {
  for (const auto& [key, shared] : shared_) {
    for (const auto& [id, release] : shared.shelved) {
      const auto found = std::ranges::find(release.files, layer.digest, &StoredFile::name);
      if (found != release.files.end()) return *found;
    }
  }
  throw Failure(Errc::not_found,
                "the template's release has been deleted, or no node has brought its layers into "
                "this cluster; build it again",
                {{"reason", "template_not_found"}});
}

Task<void> ClusterCatalog::fetch(LayerStack layers) {
  for (const Layer& layer : co_await files_.missing_of(std::move(layers))) {
    co_await files_.download(layer, stored_file_of(layer));
  }
}

Task<void> ClusterCatalog::fail_abandoned_builds() {
  std::set<std::pair<TemplateKey, std::string>> builders;
  for (const auto& [key, record] : catalog_.records()) {
    for (const BuildRecord& build : record.builds) {
      if (!build.ended()) builders.emplace(key, build.node);
    }
  }
  for (const auto& [key, node] : builders) {
    if (co_await neighbours_.is_member(node)) continue;
    co_await catalog_.change(key, [&node](TemplateRecord& record) {
      for (BuildRecord& build : record.builds) {
        if (!build.ended() && build.node == node)
          build.fail("the node " + node + " was lost during the build; start it again");
      }
    });
  }
}

Task<void> ClusterCatalog::keep_tidy() {
  for (;;) {
    co_await runtime_.clock.finishes_within(
        shared_tidying_interval, edited_.until([this] { return may_have_loose_files_; }));
    may_have_loose_files_ = false;
    const std::optional<Error> error =
        co_await error_from(together(files_.sweep(), fail_abandoned_builds()));
    if (!error) continue;
    spdlog::warn("cannot tidy the cluster's templates: {}", error->message);
    co_await runtime_.clock.sleep(retry_delay);
  }
}

}  // namespace airlock::cluster
