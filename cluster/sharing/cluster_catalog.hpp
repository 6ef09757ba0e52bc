#pragma once

#include "cluster/sharing/release_files.hpp"
#include "cluster/sharing/replica.hpp"

namespace airlock::cluster {

struct SharedTemplate {
  TemplateRecord record;
  /// By the ids of releases. It lacks those that were brought along without their layers.
  std::map<std::string, UploadedRelease> shelved;
};
BOOST_DESCRIBE_STRUCT(SharedTemplate, (), (record, shelved))

/// Templates in etcd: `templates/<tenant>/<name>` has the record, and where its layers are in S3.
class ClusterCatalog final : public SharedCatalog {
 public:
  ClusterCatalog(const NodeSurroundings& around, const Neighbours& neighbours,
                 TemplateCatalog& catalog);

  /// Throws if one of this host's templates would be lost in the cluster.
  Task<void> require_bringable() const;
  /// Adds this host's templates. It can be repeated.
  Task<void> bring_along();
  /// From now on this host's records are copies of the cluster's.
  Task<void> load();
  void follow();

  Task<void> edit(TemplateKey key, Edit edit) override;
  Task<void> fetch(LayerStack layers) override;
  Task<void> catch_up() override { return replica_.glance(); }

 private:
  using Uploads = std::map<std::string, ReleaseFiles::Upload>;  ///< By the ids of their releases.
  using ReleaseFilter = std::function<bool(const ReleaseRecord&, const TemplateRecord& edited)>;

  void apply(const Entry& entry);
  [[nodiscard]] std::optional<TemplateRecord> shared_record(const TemplateKey& key) const;
  [[nodiscard]] bool is_shelved(const TemplateKey& key, const std::string& release) const;
  [[nodiscard]] Step storing(const TemplateKey& key, const std::optional<TemplateRecord>& record,
                             const Uploads& uploads) const;
  [[nodiscard]] StoredFile stored_file_of(const Layer& layer) const;
  Task<std::set<std::string>> releases_with_layers(TemplateRecord record) const;
  /// Those that this node has the log of, or has to fail.
  Task<void> claim_builds(TemplateRecord& record) const;
  Task<void> edit_and_shelve(TemplateKey key, Edit edit, ReleaseFilter has_layers_here);
  Task<void> fail_abandoned_builds();
  Task<void> keep_tidy();

  Runtime runtime_;
  Coordinator& coordinator_;
  const Neighbours& neighbours_;
  TemplateCatalog& catalog_;
  ReleaseFiles files_;
  Replica replica_;
  std::map<TemplateKey, SharedTemplate> shared_;
  /// Until then the host's records stay as they were, since bringing them along can be cut short.
  bool is_mirroring_ = false;
  Condition edited_;
  bool may_have_loose_files_ = true;
};

}  // namespace airlock::cluster
