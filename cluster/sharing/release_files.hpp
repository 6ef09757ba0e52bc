#pragma once

#include "base/keyed_mutex.hpp"
#include "cluster/sharing/neighbours.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// A release's uploaded layers. Each file is named by its layer's digest.
struct UploadedRelease {
  std::string holder;
  StoredFolder files;
};
BOOST_DESCRIBE_STRUCT(UploadedRelease, (), (holder, files))

/// Moves the layers of releases to the object store and back.
///
/// While no template names a holder, a key below `loose-templates/` does: from before its upload,
/// and from the step that deletes its release. So no crash leaves files in S3 for good.
class ReleaseFiles {
 public:
  struct Upload {
    UploadedRelease uploaded;
    Guard loose;  ///< The step that publishes the release must have this guard, and remove its key.
    ScopeExit in_use;
  };

  ReleaseFiles(const NodeSurroundings& around, const Neighbours& neighbours,
               TemplateCatalog& catalog);

  Task<Upload> upload(LayerStack layers);
  Task<LayerStack> missing_of(LayerStack layers) const;
  /// Fetches a layer, unless this node has it already.
  Task<void> download(Layer layer, StoredFile file);

  /// The change that marks the holders' files as loose. Add it to the step that deletes releases.
  [[nodiscard]] Change letting_go_of(const std::vector<std::string>& holders) const;
  /// Removes the loose files of this node, and of nodes that have been given up.
  Task<void> sweep();

 private:
  Task<void> fetch_into(Path scratch, Layer layer, StoredFile file) const;
  Task<void> remove_loose(Entry entry, std::vector<std::string> holders);

  const NodeServices& services_;
  Coordinator& coordinator_;
  FolderStore& folder_store_;
  const Neighbours& neighbours_;
  TemplateCatalog& catalog_;
  std::set<std::string> uploading_;  ///< The loose keys of the uploads under way.
  KeyedMutex downloads_;             ///< By digest.
};

}  // namespace airlock::cluster
