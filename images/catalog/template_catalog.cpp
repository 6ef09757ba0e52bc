#include "images/catalog/template_catalog.hpp"

#include "base/crypto.hpp"
#include "events/log/json_file.hpp"
#include "images/build/no_such_template.hpp"
#include "images/build/template_services.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

std::vector<std::string> template_names(const std::vector<const TemplateRecord*>& records) {
  std::vector<std::string> names;
  names.reserve(records.size());
  for (const TemplateRecord* record : records) names.push_back(record->name);
  return names;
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
      layers_(runtime_, folder),
      snapshots_(runtime_, stock, folder / "snapshots", snapshots_max),
      layer_checks_(runtime_, layers_),
      changed_(runtime_.io) {
  layers_.prepare();
  remove_path(folder / "work");
  for (const char* part : {"details", "logs"}) make_folder(folder / part);
  // Open every tenant's blob store, so that its leftover files are collected.
  std::ignore = blobs(default_tenant);
  for (const std::string& tenant : list_folder(folder / "tenants")) std::ignore = blobs(tenant);
}

void TemplateCatalog::remember(const TemplateRecord& record) {
  const TemplateKey key = record.key();
  damaged_.erase(key);  // The cluster's copy replaces a damaged record.
  if (const auto before = records_.find(key); before != records_.end())
    retire(before->second, record);
  if (record.exists() && record.is_shared) {
    shared_names_[key.name] = key;
  } else {
    std::erase_if(shared_names_, [&](const auto& shared) { return shared.second == key; });
  }
  if (record.exists()) {
    records_[key] = record;
  } else {
    records_.erase(key);
    request_collection();
  }
  on_change();
}

void TemplateCatalog::require_undamaged(const TemplateKey& key) const {
  if (damaged_.contains(key)) throw damaged_file(damaged_.at(key));
}

BlobStore& TemplateCatalog::blobs(const std::string& tenant) {
  const Path folder = tenant == default_tenant ? folder_ : folder_ / "tenants" / tenant;
  return blobs_.try_emplace(tenant, runtime_, folder).first->second;
}

const TemplateRecord* TemplateCatalog::find_owner(const TemplateKey& key) const {
  if (key.tenant == builder_tenant) {
    const auto offered = offers_.find(key.name);
    return offered == offers_.end() ? nullptr : &offered->second;
  }
  const auto found = records_.find(key);
  const TemplateRecord* own = found == records_.end() ? nullptr : &found->second;
  if (own != nullptr && !own->releases.empty()) return own;
  // The tenant's own hides another only once it is built, so that it can be built from that.
  if (const TemplateRecord* shared = shared_as(key.name); shared != nullptr && !key.tenant.empty())
    return shared;
  return is_stock_name(key.name) ? nullptr : own;
}

const TemplateRecord* TemplateCatalog::shared_as(const std::string& name) const {
  const auto found = shared_names_.find(name);
  return found == shared_names_.end() ? nullptr : &records_.at(found->second);
}

std::vector<const TemplateRecord*> TemplateCatalog::records_of(const std::string& tenant) const {
  std::vector<const TemplateRecord*> own;
  for (auto at = records_.lower_bound({tenant, ""});
       at != records_.end() && at->first.tenant == tenant; ++at) {
    own.push_back(&at->second);
  }
  return own;
}

const ReleaseRecord* TemplateCatalog::find(const TemplateReference& reference) const {
  const TemplateRecord* owner = find_owner({reference.tenant, reference.name});
  if (owner == nullptr) return nullptr;
  const auto tagged = owner->tags.find(reference.tag);
  std::string digest = reference.digest_prefix;
  if (digest.empty() && tagged == owner->tags.end()) {
    // As on E2B, a build's id serves as a tag.
    const auto build = std::ranges::find(
        owner->builds, std::string(build_id_prefix) + reference.tag, &BuildRecord::id);
    if (build == owner->builds.end() || !build->digest) return nullptr;
    digest = *build->digest;
  }
  for (const ReleaseRecord& release : owner->releases) {
    if (digest.empty() ? tagged->second == release.id : release.digest.starts_with(digest)) {
      return &release;
    }
  }
  return nullptr;
}

bool TemplateCatalog::has(const TemplateReference& reference) const {
  const TemplateRecord* owner = find_owner({reference.tenant, reference.name});
  return owner != nullptr ? !owner->releases.empty() : is_stock_name(reference.name);
}

// Tenants share no snapshot, since it holds the secrets that its services have drawn.
std::string TemplateCatalog::snapshot_prefix(const std::string& tenant,
                                             const TemplateImage& image) const {
  const Json content{tenant, image.all_layers(), image.config.user, image.config.services};
  return stock_.boot_key() + '-' + to_hex(sha256(to_text(content))).substr(0, 32);
}

Release TemplateCatalog::describe(const TemplateRecord& owner, const ReleaseRecord& stored,
                                  const std::string& tenant) const {
  Release release{.name = owner.name,
                  .description = owner.description.value_or(""),
                  .digest = stored.digest,
                  .default_size = stored.image.size,
                  .user = stored.image.config.user,
                  .built_at = stored.created_at,
                  .network = owner.network,
                  .tenant = tenant};
  for (const Layer& layer : stored.image.all_layers()) release.root_bytes += layer.bytes;
  release.snapshots = snapshots_.starting_with(
      snapshot_prefix(tenant == builder_tenant ? owner.tenant : tenant, stored.image));
  return release;
}

Task<Release> TemplateCatalog::resolve(TemplateReference reference) {
  if (reference.name == builder_template && reference.tenant != builder_tenant) {
    throw no_such_template(reference.name, {});
  }
  if (means_stock({reference.tenant, reference.name})) co_return co_await stock_.resolve(reference);
  if (shared_ != nullptr && find(reference) == nullptr) co_await shared_->catch_up();
  const TemplateRecord* owner = find_owner({reference.tenant, reference.name});
  if (owner == nullptr || owner->releases.empty()) {
    require_undamaged({reference.tenant, reference.name});
    throw no_such_template(reference.name, template_names(records_of(reference.tenant)));
  }
  if (const ReleaseRecord* found = find(reference)) {
    if (found->is_damaged) throw damaged_file(details_of(found->id));
    co_return describe(*owner, *found, reference.tenant);
  }
  throw Failure(Errc::failed_precondition,
                "there is no release '" + reference.text() + "'; see `airlock template ls`",
                {{"reason", "template_release_not_found"}});
}

std::vector<Release> TemplateCatalog::releases(const std::string& tenant) const {
  std::vector<Release> all = stock_.releases(tenant);
  std::erase_if(all, [&](const Release& stock) { return !means_stock({tenant, stock.name}); });
  std::vector<const TemplateRecord*> owners = records_of(tenant);
  for (const auto& [name, key] : shared_names_) {
    const TemplateRecord* meant = find_owner({tenant, name});
    if (meant != nullptr && meant->tenant != tenant) owners.push_back(meant);
  }
  for (const TemplateRecord* owner : owners) {
    for (const ReleaseRecord& stored : owner->releases) {
      Release release = describe(*owner, stored, tenant);
      std::vector<std::string> tags = owner->tags_of(stored);
      if (tags.empty()) tags.emplace_back();
      for (const std::string& tag : tags) {
        release.tag = tag;
        all.push_back(release);
      }
    }
  }
  return all;
}

Task<TemplateImage> TemplateCatalog::image_of(TemplateReference reference,
                                              LayerStore::Lease lease) {
  const Hold held = hold(reference.name);
  const Release release = co_await resolve(reference);
  if (!release.tenant.empty()) {
    const TemplateImage built = find(reference)->image;
    co_await layers_.keep(lease, built.layers);
    if (shared_ != nullptr) co_await shared_->fetch(built.all_layers());
    co_await layer_checks_.require_intact(built.all_layers());
    co_return built;
  }
  const TemplateImage image = stock_.image_of(release);
  const std::vector<Path> files = stock_.files_of(release);
  co_await layers_.keep(lease, image.layers);
  for (std::size_t at = 0; at < files.size(); ++at) {
    co_await layers_.adopt(image.layers[at], files[at]);
  }
  co_return image;
}

Task<Path> TemplateCatalog::base_image(Release release, MachineSize size) {
  if (release.tenant.empty()) {
    co_return co_await snapshots_.ensure_stock(release, size);
  }
  const ReleaseRecord* found =
      find({.name = release.name, .digest_prefix = release.digest, .tenant = release.tenant});
  if (found == nullptr) throw no_such_template(release.name, {});
  TemplateKey key{release.tenant, release.name};
  if (key.tenant == builder_tenant) key = find_owner(key)->key();
  co_return co_await ensure_snapshot(key, found->image, size);
}

Task<Path> TemplateCatalog::ensure_snapshot(TemplateKey key, TemplateImage image,
                                            MachineSize size) {
  if (shared_ != nullptr) co_await shared_->fetch(image.all_layers());
  co_await layer_checks_.require_intact(image.all_layers());
  BaseSnapshotPlan plan = co_await stock_.plan_without_root(size);
  plan.user = image.config.user;
  plan.services = image.config.services;
  if (image.config.boots_systemd) plan.services.insert(plan.services.begin(), wait_for_systemd());
  for (const Layer& layer : image.all_layers()) plan.parts.layers.push_back(layers_.file_of(layer));
  const std::string entry = snapshot_name(snapshot_prefix(key.tenant, image), size);
  // Another template with the same content may finish first and let go of it.
  const Hold making = hold(entry);
  co_return co_await snapshots_.ensure(entry, plan, key.name);
}

Task<StockUpdates> TemplateCatalog::refresh_stock() {
  StockUpdates updates = co_await stock_.refresh();
  request_collection();
  co_return updates;
}

TemplateCatalog::Hold TemplateCatalog::hold(const std::string& name) {
  return Hold([this, place = held_.insert(name), pin = stock_.pin()] {
    held_.erase(place);
    if (!retired_.empty() || snapshots_.is_overfull() || stock_.has_superseded_parts())
      request_collection();
  });
}

Task<TemplateCatalog::Hold> TemplateCatalog::hold_all_layers() {
  co_await changed_.until([this] { return !collecting_; });
  ++holders_of_all_;
  co_return Hold([this, pin = stock_.pin()] {
    --holders_of_all_;
    request_collection();
  });
}

TemplateCatalog::Hold TemplateCatalog::offer(const TemplateKey& key, const TemplateImage& image) {
  const std::string name = key.name;
  offers_[name] = {.tenant = key.tenant,
                   .name = name,
                   .releases = {{.id = name, .digest = digest_of(image), .image = image}},
                   .tags = {{"latest", name}}};
  return Hold([this, name, held = hold(name)] { offers_.erase(name); });
}

const TemplateRecord& TemplateCatalog::record(const TemplateKey& key) const {
  const std::string& name = key.name;
  if (is_stock_name(name) && !records_.contains(key)) {
    throw Failure(Errc::conflict, "'" + name + "' is a stock template, which cannot be changed");
  }
  require_undamaged(key);
  const auto found = records_.find(key);
  if (found == records_.end()) {
    throw no_such_template(name, template_names(records_of(key.tenant)));
  }
  return found->second;
}

}  // namespace airlock
