#pragma once

#include "events/template.hpp"
#include "images/catalog/base_snapshot_cache.hpp"
#include "images/catalog/blob_store.hpp"
#include "images/catalog/shared_catalog.hpp"
#include "images/image_checks.hpp"
#include "images/stock/stock_templates.hpp"

namespace airlock {

/// The tenant that owns the sandboxes in which builds run. No client can act as this tenant.
inline constexpr const char* builder_tenant = "template builder";

/// The stock templates and those that users build: their layers, their base snapshots, and a
/// copy of their records, which TemplateStore changes.
/// Tenants share only the stock templates, those that an operator shares, and layers whose bytes
/// are equal.
class TemplateCatalog final : public Templates {
 public:
  /// Blocks. The catalog starts with no records; they are added through remember().
  TemplateCatalog(Runtime runtime, StockTemplates& stock, const Path& folder, int snapshots_max);

  TemplateCatalog* catalog() override { return this; }
  Task<Release> resolve(TemplateReference reference) override;
  Task<Path> base_image(Release release, MachineSize size) override;
  [[nodiscard]] std::vector<Release> releases(const std::string& tenant) const override;

  [[nodiscard]] Hold hold(const std::string& name) override;
  /// Keeps all layers from being removed, until the result is dropped. Hold it only briefly.
  Task<Hold> hold_all_layers();
  /// Has unused files removed soon.
  void request_collection();
  /// Lets only `builder_tenant` make sandboxes from `image`, by the key's name, while it is held.
  [[nodiscard]] Hold offer(const TemplateKey& key, const TemplateImage& image);

  /// Returns the image of a release, for a build that starts from it.
  Task<TemplateImage> image_of(TemplateReference reference, LayerStore::Lease lease);
  [[nodiscard]] bool has(const TemplateReference& reference) const;
  /// The template that the name means to the tenant: its own, or else a shared one. Null if that is
  /// a stock template, or none.
  [[nodiscard]] const TemplateRecord* find_owner(const TemplateKey& key) const;
  [[nodiscard]] const TemplateRecord* shared_as(const std::string& name) const;
  [[nodiscard]] bool means_stock(const TemplateKey& key) const {
    return is_stock_name(key.name) && find_owner(key) == nullptr;
  }

  [[nodiscard]] const std::map<TemplateKey, TemplateRecord>& records() const { return records_; }
  /// Whether records() lacks a template whose file from 0.1.0 cannot be read.
  [[nodiscard]] bool has_damaged_records() const { return !damaged_.empty(); }
  /// The tenant's templates, sorted by name.
  [[nodiscard]] std::vector<const TemplateRecord*> records_of(const std::string& tenant) const;
  /// Throws if there is no such template, or if it is a stock template.
  [[nodiscard]] const TemplateRecord& record(const TemplateKey& key) const;

  /// Replaces the catalog's copy of a template's record. The record may be of a deleted template.
  void remember(const TemplateRecord& record);
  void require_undamaged(const TemplateKey& key) const;
  void note_damage(const TemplateKey& key, const Path& file) { damaged_[key] = file; }

  void share_through(SharedCatalog& shared) { shared_ = &shared; }

  /// Is called after each change to a record.
  std::function<void()> on_change = [] {};

  /// Calls StockTemplates::refresh(). The replaced parts are removed once nothing holds them.
  Task<StockUpdates> refresh_stock();
  Task<StockUpdates> find_stock_updates() { return stock_.find_updates(); }
  [[nodiscard]] std::string boot_key() const { return stock_.boot_key(); }

  /// The background loop that removes unused layers, snapshots, blobs and logs.
  Task<void> collect_garbage();

  [[nodiscard]] const LayerStore& layers() const { return layers_; }
  [[nodiscard]] LayerStore::Lease new_lease(std::string tenant) {
    return layers_.new_lease(std::move(tenant));
  }
  /// Each tenant has its own store, since otherwise knowing a digest would give access to a blob.
  [[nodiscard]] BlobStore& blobs(const std::string& tenant);
  [[nodiscard]] Path scratch_of(const std::string& build) const { return folder_ / "work" / build; }
  /// The file with the details of a release or a build that are kept out of the event log.
  [[nodiscard]] Path details_of(const std::string& id) const { return folder_ / "details" / id; }
  [[nodiscard]] Path log_of(const std::string& build) const { return folder_ / "logs" / build; }

 private:
  struct Retired {
    TemplateKey key;
    TemplateImage image;
  };

  [[nodiscard]] const ReleaseRecord* find(const TemplateReference& reference) const;
  [[nodiscard]] Release describe(const TemplateRecord& owner, const ReleaseRecord& stored,
                                 const std::string& tenant) const;
  [[nodiscard]] std::string snapshot_prefix(const std::string& tenant,
                                            const TemplateImage& image) const;
  Task<Path> ensure_snapshot(TemplateKey key, TemplateImage image, MachineSize size);
  void retire(const TemplateRecord& before, const TemplateRecord& after);
  [[nodiscard]] std::set<std::string> orphaned_snapshot_prefixes() const;
  Task<void> collect_files();

  Runtime runtime_;
  StockTemplates& stock_;
  Path folder_;
  LayerStore layers_;
  std::map<std::string, BlobStore> blobs_;  ///< By tenant.
  BaseSnapshotCache snapshots_;
  SharedCatalog* shared_ = nullptr;
  LayerChecks layer_checks_;
  Condition changed_;
  std::map<TemplateKey, TemplateRecord> records_;
  std::map<std::string, TemplateKey> shared_names_;
  std::map<TemplateKey, Path> damaged_;
  std::map<std::string, TemplateRecord> offers_;
  std::vector<Retired> retired_;  ///< Deleted releases whose files may still be there.
  std::multiset<std::string> held_;
  int holders_of_all_ = 0;
  bool untidy_ = true;
  bool collecting_ = false;
};

/// `sha256:` and the digest of all that the image is.
std::string digest_of(const TemplateImage& image);

}  // namespace airlock
