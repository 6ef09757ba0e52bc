#pragma once

#include "base/files.hpp"
#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

struct StoredFile {
  std::string name;    ///< In its folder.
  std::string sha256;  ///< The digest of its FileIndex, in hex.
  std::string object;  ///< Its name in the object store, so that a download needs no etcd.
  bool is_read_only = false;
};
BOOST_DESCRIBE_STRUCT(StoredFile, (), (name, sha256, object, is_read_only))

using StoredFolder = std::vector<StoredFile>;

/// How a folder's memory and disk are uploaded.
enum class ImageLayout {
  as_stored,
  listed,  ///< The same, but the result is one file that lists the others, and so stays small.
  whole,   ///< As flat files with no packs, which is all that nodes of cluster format 1 read.
};

/// Keeps the folders of VMs that do not run, and of snapshots, where every node can get them. Equal
/// files are stored once, for as long as anyone holds them. For the I/O thread only.
class FolderStore {
 public:
  /// Who holds files. Calls throw if `guard` fails, which means that this node lost the holder.
  struct Holder {
    std::string name;
    Guard guard;
  };

  virtual ~FolderStore() = default;

  /// Hard-links the folder's files, asks `is_unchanged` whether the folder is still as the caller
  /// saw it, and uploads the files if so. Returns nothing if not. From that question on, the folder
  /// may be used or removed. The files of a VMM's process, and caches, are left out.
  virtual Task<std::optional<StoredFolder>> put(Holder holder, Path folder, ImageLayout layout,
                                                std::function<Task<bool>()> is_unchanged) = 0;

  /// Downloads to a new folder, durably. Throws `failed_precondition` for a missing or bad file.
  virtual Task<void> get(StoredFolder stored, Path folder) = 0;

  /// Releases the holder's files except `kept`, and removes those that nobody holds any more.
  virtual Task<void> keep_only(Holder holder, std::vector<StoredFile> kept) = 0;
};

}  // namespace airlock::cluster
