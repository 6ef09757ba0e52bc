#pragma once

#include "cluster/sharing/etcd_table.hpp"
#include "cluster/sharing/release_files.hpp"

namespace airlock::cluster {

struct SharedTemplate {
  TemplateRecord record;
  /// The uploaded layers, by release id. A release imported without its layers has no entry.
  std::map<std::string, UploadedRelease> shelved;
};
BOOST_DESCRIBE_STRUCT(SharedTemplate, (), (record, shelved))

/// The table of templates, which also moves their layers to S3 and back. A template's key has its
/// record, and where its layers are.
class ClusterCatalog final : public EtcdTable<TemplateRecord>, public SharedCatalog {
 public:
  static constexpr const char* prefix = "templates/";

  ClusterCatalog(const NodeSurroundings& around, const Neighbours& neighbours, Replica& replica,
                 TemplateCatalog& catalog);

  /// Throws if one of this host's templates is damaged, or has the name of one in the cluster.
  Task<void> require_importable() const;

  /// EtcdTable's apply() and import_own(), extended to the templates' uploaded layers.
  void apply_with_files(const Entry& entry);
  Task<void> import_with_files();

  /// Removes loose files, and fails the builds of nodes that have been given up.
  Task<void> collect_garbage();

  /// First uploads the layers of any release that the draft adds.
  Task<void> put(Draft draft) override;
  Task<void> fetch(LayerStack layers) override;
  Task<void> catch_up() override { return EtcdTable::catch_up(); }

 private:
  using Uploads = std::map<std::string, ReleaseFiles::Upload>;  ///< By the ids of their releases.
  using ReleaseFilter = std::function<bool(const ReleaseRecord&, const TemplateRecord& edited)>;

  TemplateRecord decode(const Entry& entry) override;
  [[nodiscard]] std::map<std::string, UploadedRelease> uploaded_of(
      const TemplateRecord& record) const;
  [[nodiscard]] Step storing(const EntityUpdate<TemplateRecord>& update,
                             const Uploads& uploads) const;
  [[nodiscard]] StoredFile stored_file_of(const Layer& layer) const;
  Task<std::set<std::string>> releases_with_layers(TemplateRecord record) const;

  /// Assigns to this node the builds that have no node, have not ended, or have their log here.
  Task<void> claim_builds(TemplateRecord& record) const;
  Task<void> upload_and_store(Draft draft, ReleaseFilter has_layers_here);
  Task<void> fail_abandoned_builds();

  const NodeServices& services_;
  Coordinator& etcd_;
  const Neighbours& neighbours_;
  Replica& records_;
  TemplateCatalog& catalog_;
  ReleaseFiles files_;
  std::map<std::string, std::map<std::string, UploadedRelease>> uploaded_;  ///< By key and release.
  Condition edited_;
  bool may_have_loose_files_ = true;
};

}  // namespace airlock::cluster
