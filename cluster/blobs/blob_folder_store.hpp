#pragma once

#include "base/keyed_mutex.hpp"
#include "cluster/blobs/file_ledger.hpp"
#include "cluster/blobs/file_transfers.hpp"
#include "cluster/blobs/local_files.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// The FolderStore of a real cluster: files are in the object store, and their holders in etcd.
class BlobFolderStore final : public FolderStore {
 public:
  /// `folder` is its own, on the filesystem of the folders that it will be given. It blocks.
  BlobFolderStore(const Runtime& runtime, Coordinator& coordinator, ObjectStore& objects,
                  const Path& folder, RandomSource random);

  Task<std::optional<StoredFolder>> put(Holder holder, Path folder, ImageLayout layout,
                                        std::function<Task<bool>()> is_unchanged) override;
  Task<void> get(StoredFolder stored, Path folder) override;
  Task<void> keep_only(Holder holder, std::vector<StoredFile> kept) override;

  /// Removes the local copies that nothing uses any more, from time to time. It does not return.
  Task<void> keep_tidy();

 private:
  struct Upload {
    Path file;
    FileIndex index;
    std::string object;  ///< Empty until it is stored whole, and held.
  };
  using Uploads = std::map<std::string, Upload>;  ///< By digest.

  /// Runs `work` with a new folder, and removes that.
  Task<void> in_new_folder(std::function<Task<void>(Path)> work);
  Task<FileIndex> index_of(Path file);
  Task<StoredFolder> put_files(Holder holder, Path stage);
  /// One attempt at those of `uploads` that have the digests, which must be in order.
  Task<void> upload_batch(Holder holder, std::vector<std::string> digests, Uploads& uploads);
  Task<void> get_file(StoredFile stored, Path file);

  Runtime runtime_;
  RandomSource random_;
  Path work_;
  FileLedger ledger_;
  FileTransfers transfers_;
  LocalFiles local_;
  Semaphore hashing_;
  KeyedMutex file_locks_;  ///< Files, by name or by digest.
};

}  // namespace airlock::cluster
