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
  /// `folder` is scratch space, on the same filesystem as the folders to store. Blocks.
  BlobFolderStore(const Runtime& runtime, Coordinator& coordinator, ObjectStore& objects,
                  const Path& folder, RandomSource random);

  Task<std::optional<StoredFolder>> put(Holder holder, Path folder, ImageLayout layout,
                                        std::function<Task<bool>()> is_unchanged) override;
  Task<void> get(StoredFolder stored, Path folder) override;
  Task<void> keep_only(Holder holder, std::vector<StoredFile> kept) override;

  /// Periodically removes the local copies that nothing uses any more. Never returns.
  Task<void> collect_garbage();

 private:
  struct Upload {
    Path file;
    FileIndex index;
    std::string object;  ///< Its name in the object store. Empty until it is uploaded.
  };
  using Uploads = std::map<std::string, Upload>;  ///< By digest.

  /// A file on its way up. After a failure, the holder's next try sends only the other parts.
  struct Transfer {
    std::string object;
    Revision announced = 0;
    std::set<std::size_t> sent_parts;
  };
  using Transfers = std::map<std::string, Transfer>;  ///< By digest.

  /// Runs `work` in a temporary folder, which is removed afterwards.
  Task<void> in_new_folder(std::function<Task<void>(Path)> work);
  Task<FileIndex> index_of(Path file);
  Task<StoredFolder> put_files(Holder holder, Path stage);
  /// Tries once to upload the files with these digests, which must be sorted (the lock order).
  Task<void> upload_batch(Holder holder, std::vector<std::string> digests, Uploads& uploads);
  Task<void> get_file(StoredFile stored, Path file);
  Task<Transfers> begin_transfers(Holder holder, std::vector<std::string> digests);
  Task<StoredFolder> put_list(Holder holder, StoredFolder files);
  /// The files that a list names. Any other file stands for itself.
  Task<StoredFolder> expand(StoredFolder stored);

  Runtime runtime_;
  RandomSource random_;
  Path work_;
  Path lists_;  ///< A cache of lists, by digest.
  FileLedger ledger_;
  FileTransfers transfers_;
  LocalFiles local_;
  Semaphore hashing_;
  KeyedMutex file_locks_;                        ///< Files, by name or by digest.
  std::map<std::string, Transfers> unfinished_;  ///< By holder.
};

}  // namespace airlock::cluster
