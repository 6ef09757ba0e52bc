#pragma once

#include "cluster/sharing/release_files.hpp"
#include "cluster/sharing/replica.hpp"

namespace airlock::cluster {

/// Templates in etcd: `templates/<tenant>/<name>` has the record, and where its layers are in S3.
class ClusterCatalog final : public SharedCatalog {
 public:
  using ShelvedReleases = std::map<std::string, ShelvedRelease>;  ///< By their ids.

  ClusterCatalog(const NodeSurroundings& around, const Neighbours& neighbours,
                 TemplateCatalog& catalog);

  /// Throws if one of this host's templates would be lost in the cluster.
  Task<void> require_bringable() const;
  /// Adds this host's templates. It can be repeated.
  Task<void> bring_along();
  Task<void> load();
  void follow();

  Task<void> edit(TemplateKey key, Edit edit) override;
  Task<void> fetch(LayerStack layers) override;
  Task<void> catch_up() override { return replica_.glance(); }

 private:
  using Uploads = std::map<std::string, ReleaseFiles::Upload>;  ///< By the ids of their releases.

  void apply(const Entry& entry);
  [[nodiscard]] std::optional<TemplateRecord> shared_record(const TemplateKey& key) const;
  [[nodiscard]] ShelvedReleases shelved_of(const TemplateKey& key) const;
  [[nodiscard]] Step storing(const TemplateKey& key, const std::optional<TemplateRecord>& record,
                             const Uploads& uploads) const;
  [[nodiscard]] StoredFile stored_file_of(const Layer& layer) const;
  Task<bool> has_all_layers(TemplateRecord record) const;
  Task<void> fail_abandoned_builds();
  Task<void> keep_tidy();

  Runtime runtime_;
  Coordinator& coordinator_;
  const Neighbours& neighbours_;
  TemplateCatalog& catalog_;
  ReleaseFiles files_;
  Replica replica_;
  std::map<TemplateKey, ShelvedReleases> shelved_;  ///< Has every template that is in etcd.
  Condition edited_;
  bool may_have_loose_files_ = true;
};

}  // namespace airlock::cluster
