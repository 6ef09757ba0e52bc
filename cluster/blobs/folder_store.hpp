#pragma once

#include "base/files.hpp"
#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

struct StoredFile {
  std::string name;    ///< In its folder.
  std::string sha256;  ///< Stands for its content. In hex.
  std::string object;  ///< Leads to its bytes with no help from etcd.
  bool is_read_only = false;
};
BOOST_DESCRIBE_STRUCT(StoredFile, (), (name, sha256, object, is_read_only))

using StoredFolder = std::vector<StoredFile>;

/// How a folder's memory and disk are uploaded.
enum class ImageLayout {
  as_stored,
  whole,  ///< As flat files with no packs, which is all that nodes of cluster format 1 read.
};

/// Keeps the folders of VMs that do not run, and of snapshots, where every node can get them. Equal
/// files are stored once, for as long as anyone holds them. For the I/O thread only.
class FolderStore {
 public:
  /// Who holds files, and what must hold for it to change that. If the guard fails, calls throw.
  struct Holder {
    std::string name;
    Guard guard;
  };

  virtual ~FolderStore() = default;

  /// Takes hold of the folder's files as they are, and then asks `is_unchanged` whether the folder
  /// has been left alone until then. If not, it stores nothing. If so, the folder may be used or
  /// removed from then on. The files of a VMM's process, and caches, are left out.
  virtual Task<std::optional<StoredFolder>> put(Holder holder, Path folder, ImageLayout layout,
                                                std::function<Task<bool>()> is_unchanged) = 0;

  /// Makes the new folder, durably. Throws `failed_precondition` if a file is missing or damaged.
  virtual Task<void> get(StoredFolder stored, Path folder) = 0;

  /// Lets go of all of the holder's other files, and removes those that nobody holds any more.
  virtual Task<void> keep_only(Holder holder, std::vector<StoredFile> kept) = 0;
};

}  // namespace airlock::cluster
