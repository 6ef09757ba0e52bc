#include "cluster/sharing/cluster_catalog.hpp"

#include <spdlog/spdlog.h>

#include "cluster/sharing/shared_value.hpp"
#include "cluster/wrong_settings.hpp"
#include "events/log/json_file.hpp"
#include "service/templates/template_store.hpp"

namespace airlock::cluster {
namespace {

constexpr std::chrono::seconds shared_tidying_interval{30};

// etcd takes 1.5 MiB. The rest is left for the builds that are under way to end.
constexpr std::size_t shared_template_bytes_max = 1024 * 1024;

// Each takes a guard and a change, and by default etcd allows a transaction 128 of those.
constexpr std::size_t releases_imported_at_once = 8;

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

}  // namespace

ClusterCatalog::ClusterCatalog(const NodeSurroundings& around, const Neighbours& neighbours,
                               Replica& replica, TemplateCatalog& catalog)
    : EtcdTable(around.core.node_services().shared.templates.entities(), around.coordinator,
                replica, prefix),
      services_(around.core.node_services()),
      etcd_(around.coordinator),
      neighbours_(neighbours),
      records_(replica),
      catalog_(catalog),
      files_(around, neighbours, catalog),
      edited_(services_.runtime.io) {
  catalog.share_through(*this);
}

void ClusterCatalog::apply_with_files(const Entry& entry) {
  if (entry.is_removed) uploaded_.erase(entry.key);
  apply(entry);
}

TemplateRecord ClusterCatalog::decode(const Entry& entry) {
  auto shared = from_shared_value<SharedTemplate>(entry);
  require_known_version("template record", shared.record.version, TemplateRecord().version);
  uploaded_[entry.key] = std::move(shared.shelved);
  return std::move(shared.record);
}

Task<void> ClusterCatalog::require_importable() const {
  for (const auto& [key, record] : std::map(catalog_.records())) {
    if (co_await was_deleted(record)) continue;
    const std::optional<Entry> entry = co_await etcd_.get(key_of(record));
    for (const ReleaseRecord& release : record.releases) {
      if (release.is_damaged && !entry) throw damaged_file(catalog_.details_of(release.id));
    }
    if (!entry || from_shared_value<SharedTemplate>(*entry).record.created_at == record.created_at)
      continue;
    throw wrong_settings(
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
  co_await services_.on_pool([&] {
    for (BuildRecord& build : record.builds) {
      if (build.node.empty() || !build.ended() || exists(catalog_.log_of(build.id)))
        build.node = node;
    }
  });
}

Task<void> ClusterCatalog::import_with_files() {
  std::map<TemplateKey, TemplateRecord> all = catalog_.records();
  for (auto& [key, own] : all) {
    if (co_await was_deleted(own)) continue;
    spdlog::info("bringing the template {} of the tenant {} into the cluster", key.name,
                 key.tenant);
    co_await claim_builds(own);

    // A node that was down during a build may have brought the template already.
    const auto keep_newer = [this, &record = own] {
      const TemplateRecord theirs = stored(record);
      const bool is_newer =
          !theirs.exists() || (last_built(record) > last_built(theirs) &&
                               std::ranges::none_of(record.releases, &ReleaseRecord::is_damaged));
      const TemplateRecord& kept = is_newer ? record : theirs;
      return EntityUpdate<TemplateRecord>{kept, changes_between(theirs, kept, {})};
    };
    std::set<std::string> left = co_await releases_with_layers(own);
    do {
      std::set<std::string> batch;
      while (!left.empty() && batch.size() < releases_imported_at_once)
        batch.insert(left.extract(left.begin()));
      const auto is_due = [&batch](const ReleaseRecord& release, const TemplateRecord& /*edited*/) {
        return batch.contains(release.id);
      };
      co_await upload_and_store(keep_newer, is_due);
    } while (!left.empty());

    const TemplateRecord brought = stored(own);
    for (const ReleaseRecord& release : brought.releases) {
      if (uploaded_of(brought).contains(release.id)) continue;
      spdlog::warn(
          "{}@{} of the tenant {} lacks layers; unless another node brings them, build it again",
          key.name, release.digest, key.tenant);
    }
  }
}

std::map<std::string, UploadedRelease> ClusterCatalog::uploaded_of(
    const TemplateRecord& record) const {
  const auto found = uploaded_.find(key_of(record));
  return found == uploaded_.end() ? std::map<std::string, UploadedRelease>() : found->second;
}

Step ClusterCatalog::storing(const EntityUpdate<TemplateRecord>& update,
                             const Uploads& uploads) const {
  if (update.changes.empty() && uploads.empty()) return {};
  Step step;
  SharedTemplate shared{update.after};
  std::map<std::string, UploadedRelease> unused = uploaded_of(update.after);
  for (const ReleaseRecord& release : shared.record.releases) {
    if (shared.shelved.insert(unused.extract(release.id)).inserted) continue;
    if (!uploads.contains(release.id)) continue;
    const ReleaseFiles::Upload& upload = uploads.at(release.id);
    shared.shelved[release.id] = upload.uploaded;
    step.guards.push_back(upload.loose);
    step.changes.push_back({upload.loose.key});
  }

  std::string value = to_shared_value(shared);
  if (!uploads.empty() && value.size() > shared_template_bytes_max) {
    throw Failure(Errc::conflict,
                  "'" + update.after.name + "' has too many releases for a cluster; delete some");
  }
  add_to(step, update, std::move(value));

  std::vector<std::string> holders;
  holders.reserve(unused.size());
  for (const auto& [id, release] : unused) holders.push_back(release.holder);
  if (!holders.empty()) step.changes.push_back(files_.letting_go_of(holders));
  return step;
}

Task<void> ClusterCatalog::put(Draft draft) {
  return upload_and_store(std::move(draft),
                          [this](const ReleaseRecord& release, const TemplateRecord& edited) {
                            return is_published(release, stored(edited), edited);
                          });
}

Task<void> ClusterCatalog::upload_and_store(Draft draft, ReleaseFilter has_layers_here) {
  const ScopeExit tidy_after([this] {
    may_have_loose_files_ = true;
    edited_.notify();
  });
  Uploads uploads;
  std::vector<ReleaseRecord> to_upload;
  const auto step = [&] {
    const EntityUpdate<TemplateRecord> update = draft();
    const std::map<std::string, UploadedRelease> uploaded = uploaded_of(update.after);
    to_upload = update.after.releases;
    std::erase_if(to_upload, [&](const ReleaseRecord& release) {
      return uploaded.contains(release.id) || uploads.contains(release.id) ||
             !has_layers_here(release, update.after);
    });
    return to_upload.empty() ? storing(update, uploads) : Step{};
  };
  for (co_await records_.change(step); !to_upload.empty(); co_await records_.change(step)) {
    for (const ReleaseRecord& release : std::exchange(to_upload, {})) {
      uploads.emplace(release.id, co_await files_.upload(release.image.all_layers()));
    }
  }
}

StoredFile ClusterCatalog::stored_file_of(const Layer& layer) const {
  for (const auto& [key, releases] : uploaded_) {
    for (const auto& [id, release] : releases) {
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
    co_await services_.shared.templates.change({}, key, [&node](TemplateRecord& record) {
      for (BuildRecord& build : record.builds) {
        if (!build.ended() && build.node == node)
          build.fail("the node " + node + " was lost during the build; start it again");
      }
    });
  }
}

Task<void> ClusterCatalog::collect_garbage() {
  for (;;) {
    co_await services_.runtime.clock.finishes_within(
        shared_tidying_interval, edited_.until([this] { return may_have_loose_files_; }));
    may_have_loose_files_ = false;
    const std::optional<Error> error =
        co_await error_from(together(files_.sweep(), fail_abandoned_builds()));
    if (!error) continue;
    spdlog::warn("cannot tidy the cluster's templates: {}", error->message);
    co_await services_.runtime.clock.sleep(retry_delay);
  }
}

}  // namespace airlock::cluster
