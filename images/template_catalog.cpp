#include "images/template_catalog.hpp"

#include <spdlog/spdlog.h>

#include "events/support/crypto.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr int record_version_newest = 1;
constexpr std::chrono::minutes tidying_interval{10};

Failure no_such_template(const std::string& name) {
  return {Errc::not_found,
          "there is no template '" + name + "'; try " + default_template,
          {{"reason", "template_not_found"}}};
}

/// Counts as set for as long as it lives.
std::shared_ptr<void> raised(bool& flag, Condition& lowered) {
  flag = true;
  return {nullptr, [&](void* /*nothing*/) {
            flag = false;
            lowered.notify();
          }};
}

}  // namespace

std::string digest_of(const TemplateImage& image) {
  return "sha256:" + to_hex(sha256(to_text(image)));
}

TemplateCatalog::TemplateCatalog(Runtime runtime, StockTemplates& stock, const Path& folder,
                                 int snapshots_max)
    : runtime_(std::move(runtime)),
      stock_(stock),
      folder_(folder),
      snapshots_max_(snapshots_max),
      layers_(runtime_, folder),
      blobs_(runtime_, folder),
      snapshot_cache_(runtime_, folder / "snapshots", folder / "snapshots"),
      editing_(runtime_.io, 1),
      linking_(runtime_.io, 1),
      changed_(runtime_.io) {
  layers_.prepare();
  remove_path(folder / "work");
  for (const char* part : {"records", "logs", "snapshots"}) make_folder(folder / part);
  for (const std::string& name : list_folder(folder / "records")) {
    if (!name.ends_with(".json")) continue;
    const Path file = folder / "records" / name;
    const Json stored = Json::parse(read_file(file).value_or(""), nullptr, false);
    // Going on without it would let its layers be collected.
    if (!stored.is_object()) {
      throw Failure(Errc::failed_precondition, file.string() + " is damaged; restore or remove it");
    }
    require_known_version("template record", stored.value("version", 0), record_version_newest);
    records_[stored.at("name")] = stored.get<TemplateRecord>();
  }
  for (const std::string& name : list_folder(folder / "snapshots")) {
    const Path snapshot = folder / "snapshots" / name;
    if (snapshot.has_extension()) {
      remove_path(snapshot);
    } else {
      snapshots_[snapshot].used_at = std::chrono::time_point_cast<Duration>(
          std::chrono::file_clock::to_sys(last_write_time(snapshot)));
    }
  }
}

const ReleaseRecord* TemplateCatalog::find(const TemplateReference& reference) const {
  const auto& owners = offers_.contains(reference.name) ? offers_ : records_;
  const auto owner = owners.find(reference.name);
  if (owner == owners.end()) return nullptr;
  const auto tagged = owner->second.tags.find(reference.tag);
  for (const ReleaseRecord& release : owner->second.releases) {
    if (reference.digest_prefix.empty()
            ? tagged != owner->second.tags.end() && tagged->second == release.id
            : release.digest.starts_with(reference.digest_prefix)) {
      return &release;
    }
  }
  return nullptr;
}

bool TemplateCatalog::has(const TemplateReference& reference) const {
  const auto found = records_.find(reference.name);
  return StockTemplates::is_stock(reference.name) ||
         (found != records_.end() && !found->second.releases.empty());
}

std::string TemplateCatalog::snapshot_prefix(const TemplateImage& image) const {
  const Json content{image.all_layers(), image.config.user, image.config.services};
  return stock_.boot_key() + '-' + to_hex(sha256(to_text(content))).substr(0, 32);
}

Release TemplateCatalog::describe(const TemplateRecord& owner, const ReleaseRecord& stored) const {
  Release release{.name = owner.name,
                  .description = owner.description.value_or(""),
                  .digest = stored.digest,
                  .default_size = stored.image.size,
                  .user = stored.image.config.user,
                  .built_at = stored.created_at,
                  .network = owner.network};
  for (const Layer& layer : stored.image.all_layers()) release.root_bytes += layer.bytes;
  const std::string prefix = snapshot_prefix(stored.image);
  for (const auto& [folder, snapshot] : snapshots_) {
    const std::string name = folder.filename();
    if (name.starts_with(prefix)) release.snapshots.push_back(snapshot_named(name));
  }
  return release;
}

Task<Release> TemplateCatalog::resolve(TemplateReference reference) {
  if (StockTemplates::is_stock(reference.name)) co_return co_await stock_.resolve(reference);
  const auto& owners = offers_.contains(reference.name) ? offers_ : records_;
  const auto owner = owners.find(reference.name);
  if (owner == owners.end() || owner->second.releases.empty()) {
    throw no_such_template(reference.name);
  }
  if (const ReleaseRecord* found = find(reference)) co_return describe(owner->second, *found);
  throw Failure(Errc::failed_precondition,
                "there is no release '" + reference.text() + "'; see `airlock template ls`",
                {{"reason", "template_release_not_found"}});
}

std::vector<Release> TemplateCatalog::releases() const {
  std::vector<Release> all = stock_.releases();
  for (const auto& [name, owner] : records_) {
    for (const ReleaseRecord& stored : owner.releases) {
      Release release = describe(owner, stored);
      std::vector<std::string> tags = owner.tags_of(stored);
      if (tags.empty()) tags.emplace_back();
      for (const std::string& tag : tags) {
        release.tag = tag;
        all.push_back(release);
      }
    }
  }
  return all;
}

Task<TemplateImage> TemplateCatalog::image_of(TemplateReference reference) {
  const Release release = co_await resolve(reference);
  if (!StockTemplates::is_stock(reference.name)) co_return find(reference)->image;
  const Layer root{release.digest.substr(release.digest.find(':') + 1), release.root_bytes, true};
  co_await layers_.adopt(root, stock_.root_of(release.name));
  co_return TemplateImage{
      .layers = {root}, .config = {.user = release.user}, .size = release.default_size};
}

Task<Path> TemplateCatalog::base_image(Release release, MachineSize size) {
  if (!StockTemplates::is_stock(release.name)) {
    const ReleaseRecord* found = find({.name = release.name, .digest_prefix = release.digest});
    if (found == nullptr) throw no_such_template(release.name);
    co_return co_await ensure_snapshot(release.name, found->image, size);
  }
  co_await changed_.until([this] { return !evicting_; });
  const Path folder = co_await stock_.base_image(release, size);
  // The warm pool clones the default one at any time.
  if (release.name + ':' + release.tag != default_template || size != release.default_size) {
    StoredSnapshot& snapshot = snapshots_[folder];
    snapshot.used_at = runtime_.clock.now();
    snapshot.used_by.insert(release.name);
    snapshot.is_stock = true;
  }
  co_return folder;
}

Task<Path> TemplateCatalog::ensure_snapshot(std::string name, TemplateImage image,
                                            MachineSize size) {
  BaseSnapshotPlan plan = co_await stock_.plan_without_root(size);
  plan.user = image.config.user;
  plan.services = image.config.services;
  for (const Layer& layer : image.all_layers()) plan.parts.layers.push_back(layers_.file_of(layer));
  const std::string entry = snapshot_name(snapshot_prefix(image), size);
  const Path folder = folder_ / "snapshots" / entry;

  co_await changed_.until([this] { return !evicting_; });
  if (const auto known = snapshots_.find(folder); known != snapshots_.end()) {
    known->second.used_at = runtime_.clock.now();
    known->second.used_by.insert(name);
    if (known->second.is_linked) co_return folder;
  }
  // Another template with the same content may finish first and let go of it.
  const Hold making = hold(entry);
  co_await snapshot_cache_.ensure(entry, [&](Path draft, int lock) {
    return make_base_snapshot(runtime_, stock_.vmm(), plan, std::move(draft), lock);
  });
  const Semaphore::Guard alone = co_await linking_.acquire();
  co_await blocking(runtime_.pool, [&] { link_boot_parts(plan.parts, folder); });
  StoredSnapshot& snapshot = snapshots_[folder];
  snapshot.used_at = runtime_.clock.now();
  snapshot.used_by.insert(name);
  snapshot.is_linked = true;
  co_return folder;
}

TemplateCatalog::Hold TemplateCatalog::hold(const std::string& name) {
  return {nullptr, [this, place = held_.insert(name)](void* /*nothing*/) {
            held_.erase(place);
            if (!retired_.empty() || snapshots_.size() > snapshots_max_) ask_for_tidying();
          }};
}

Task<TemplateCatalog::Hold> TemplateCatalog::hold_for_build() {
  co_await changed_.until([this] { return !collecting_; });
  ++builds_;
  co_return Hold(nullptr, [this](void* /*nothing*/) {
    --builds_;
    ask_for_tidying();
  });
}

TemplateCatalog::Hold TemplateCatalog::offer(const std::string& name, const TemplateImage& image) {
  offers_[name] = {.name = name,
                   .releases = {{.id = name, .digest = digest_of(image), .image = image}},
                   .tags = {{"latest", name}}};
  return {nullptr, [this, name, held = hold(name)](void* /*nothing*/) { offers_.erase(name); }};
}

const TemplateRecord& TemplateCatalog::record(const std::string& name) const {
  if (StockTemplates::is_stock(name)) {
    throw Failure(Errc::conflict, "'" + name + "' is a stock template, which cannot be changed");
  }
  const auto found = records_.find(name);
  if (found == records_.end())
    throw Failure(Errc::not_found, "there is no template '" + name + "'");
  return found->second;
}

Path TemplateCatalog::record_file(const std::string& name) const {
  return folder_ / "records" / (name + ".json");
}

Task<void> TemplateCatalog::add(TemplateRecord record) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  if (StockTemplates::is_stock(record.name) || records_.contains(record.name)) {
    throw Failure(Errc::conflict, "there is a template '" + record.name + "' already");
  }
  co_await blocking(runtime_.pool,
                    [&] { replace_file(record_file(record.name), to_text(record)); });
  records_[record.name] = record;
}

Task<void> TemplateCatalog::change(std::string name, std::function<void(TemplateRecord&)> edit) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  TemplateRecord changed = record(name);
  edit(changed);
  co_await blocking(runtime_.pool, [&] { replace_file(record_file(name), to_text(changed)); });
  retire(records_.at(name), changed);
  records_.at(name) = std::move(changed);
}

Task<void> TemplateCatalog::remove(std::string name) {
  const Semaphore::Guard alone = co_await editing_.acquire();
  if (!std::ranges::all_of(record(name).builds, &BuildRecord::ended)) {
    throw Failure(Errc::conflict, "'" + name + "' is being built; wait, or cancel the build");
  }
  co_await blocking(runtime_.pool, [&] {
    remove_path(record_file(name));
    sync_path(record_file(name).parent_path());
  });
  retire(records_.at(name), {});
  records_.erase(name);
  ask_for_tidying();
}

void TemplateCatalog::retire(const TemplateRecord& before, const TemplateRecord& after) {
  for (const ReleaseRecord& release : before.releases) {
    if (std::ranges::count(after.releases, release.id, &ReleaseRecord::id) != 0) continue;
    retired_.push_back({before.name, release.image});
    ask_for_tidying();
  }
}

void TemplateCatalog::ask_for_tidying() {
  untidy_ = true;
  changed_.notify();
}

std::vector<Path> TemplateCatalog::snapshots_to_evict() const {
  std::set<std::string> orphaned;
  for (const Retired& release : retired_) orphaned.insert(snapshot_prefix(release.image));
  for (const auto& [name, owner] : records_) {
    for (const ReleaseRecord& release : owner.releases) {
      if (!orphaned.empty()) orphaned.erase(snapshot_prefix(release.image));
    }
  }
  std::vector<Path> evicted;
  std::multimap<Instant, Path> idle;
  for (const auto& [folder, snapshot] : snapshots_) {
    const std::string name = folder.filename();
    const auto is_held = [this](const std::string& user) { return held_.contains(user); };
    const auto is_prefix = [&](const std::string& prefix) { return name.starts_with(prefix); };
    if (is_held(name) || std::ranges::any_of(snapshot.used_by, is_held)) continue;
    if (!is_prefix(stock_.boot_key()) || std::ranges::any_of(orphaned, is_prefix)) {
      evicted.push_back(folder);
    } else {
      idle.emplace(snapshot.used_at, folder);
    }
  }
  for (const auto& [used_at, folder] : idle) {
    if (snapshots_.size() - evicted.size() > snapshots_max_) evicted.push_back(folder);
  }
  return evicted;
}

Task<void> TemplateCatalog::evict_snapshots() {
  const std::shared_ptr<void> busy = raised(evicting_, changed_);
  for (const Path& folder : snapshots_to_evict()) {
    const bool is_stock = snapshots_.extract(folder).mapped().is_stock;
    co_await (is_stock ? stock_.evict(folder) : snapshot_cache_.evict(folder.filename()));
  }
}

Task<void> TemplateCatalog::collect_files() {
  const std::shared_ptr<void> busy = raised(collecting_, changed_);
  std::set<std::string> wanted;
  std::set<std::string> unwanted;
  std::set<std::string> builds;
  for (const auto& [name, owner] : records_) {
    for (const BuildRecord& build : owner.builds) builds.insert(build.id);
    for (const ReleaseRecord& release : owner.releases) {
      for (const Layer& layer : release.image.all_layers()) wanted.insert(layer.digest);
    }
  }
  std::erase_if(retired_, [&](const Retired& release) {
    const bool in_use = held_.contains(release.name);
    for (const Layer& layer : release.image.all_layers()) {
      (in_use ? wanted : unwanted).insert(layer.digest);
    }
    return !in_use;
  });
  co_await blocking(runtime_.pool, [&] {
    layers_.collect(wanted, unwanted);
    for (const std::string& build : list_folder(folder_ / "logs")) {
      if (!builds.contains(Path(build).stem())) remove_path(log_of(build));
    }
  });
  co_await blobs_.collect();
}

Task<void> TemplateCatalog::keep_tidy() {
  const auto tidy = [this]() -> Task<void> {
    co_await evict_snapshots();
    // What was deleted meanwhile must first lose its snapshots.
    if (builds_ == 0 && !untidy_) co_await collect_files();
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
