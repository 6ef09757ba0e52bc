// The part of TemplateCatalog that removes what no template needs any more.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes tidying_interval{10};

}  // namespace

void TemplateCatalog::retire(const TemplateRecord& before, const TemplateRecord& after) {
  for (const ReleaseRecord& release : before.releases) {
    if (std::ranges::count(after.releases, release.id, &ReleaseRecord::id) != 0) continue;
    retired_.push_back({before.key(), release.image});
    request_collection();
  }
}

void TemplateCatalog::request_collection() {
  untidy_ = true;
  changed_.notify();
}

std::set<std::string> TemplateCatalog::orphaned_snapshot_prefixes() const {
  std::set<std::string> orphaned;
  for (const Retired& release : retired_) {
    orphaned.insert(snapshot_prefix(release.key.tenant, release.image));
  }
  for (const auto& [key, owner] : records_) {
    for (const ReleaseRecord& release : owner.releases) {
      if (!orphaned.empty()) orphaned.erase(snapshot_prefix(key.tenant, release.image));
    }
  }
  return orphaned;
}

Task<void> TemplateCatalog::collect_files() {
  const ScopeExit busy = set_flag_in_scope(collecting_, changed_);
  // First, since a build may begin at any wait.
  const std::vector<std::string> logs =
      co_await blocking(runtime_.pool, [&] { return list_folder(folder_ / "logs"); });
  std::set<std::string> wanted;
  std::set<std::string> unwanted;
  std::set<std::string> builds;
  for (const auto& [key, owner] : records_) {
    for (const BuildRecord& build : owner.builds) builds.insert(build.id);
    for (const ReleaseRecord& release : owner.releases) {
      for (const Layer& layer : release.image.all_layers()) wanted.insert(layer.digest);
    }
  }
  std::erase_if(retired_, [&](const Retired& release) {
    const bool in_use = held_.contains(release.key.name);
    for (const Layer& layer : release.image.all_layers()) {
      (in_use ? wanted : unwanted).insert(layer.digest);
    }
    return !in_use;
  });
  // Any layer or log may belong to an unreadable template.
  if (!has_damaged_records()) {
    co_await layers_.collect(wanted, unwanted);
    co_await blocking(runtime_.pool, [&] {
      for (const std::string& log : logs) {
        if (!builds.contains(Path(log).stem())) remove_path(log_of(log));
      }
    });
  }
  for (auto& entry : blobs_) co_await entry.second.collect();
}

Task<void> TemplateCatalog::collect_garbage() {
  const auto tidy = [this]() -> Task<void> {
    co_await snapshots_.evict(orphaned_snapshot_prefixes(), held_);
    co_await stock_.collect();
    // If a release was deleted meanwhile, wait for the next pass, which evicts its snapshots first.
    if (holders_of_all_ == 0 && !untidy_) co_await collect_files();
  };
  for (;;) {
    co_await runtime_.clock.finishes_within(tidying_interval,
                                            changed_.until([this] { return untidy_; }));
    untidy_ = false;
    if (const std::optional<Error> error = co_await error_from(tidy())) {
      spdlog::warn("cannot remove unused template files: {}", error->message);
    }
  }
}

}  // namespace airlock
