#pragma once

#include <set>

#include "events/session.hpp"
#include "service/caller.hpp"
#include "service/files/file_types.hpp"
#include "service/request_context.hpp"

namespace airlock {

/// Who asks, in which sandbox, and as which of its users.
struct FileScope {
  Caller caller;
  std::string sandbox;
  std::optional<std::string> user;  ///< Empty: the template's user.

  /// With root's permissions, as E2B's API has them. The user then decides only where paths start,
  /// which may be with `~`, and who owns new files.
  bool as_root = false;

  /// For reading only. Neither wakes the sandbox, nor counts as use of it.
  std::optional<std::uint64_t> step;
  bool reads_resting_disk = false;  ///< If the sandbox does not run.
};

/// What clients can do with a sandbox's files. Refusals are thrown. Each call counts as use of the
/// sandbox, and what succeeds is on the guest's disk and in the sandbox's history.
class FileRequests {
 public:
  explicit FileRequests(const RequestContext& context);

  /// Does not follow a final symbolic link.
  Task<FileEntry> stat(FileScope scope, std::string path) const;
  /// Depth first, in the order of the names' bytes.
  Task<std::vector<FileEntry>> list(FileScope scope, std::string path, int depth) const;
  Task<Download> read(FileScope scope, std::string path, ByteRange range) const;
  Task<Download> read_tar(FileScope scope, std::string path) const;

  /// The files at or below `query.path` that differ between two steps, by path.
  Task<std::vector<FileDifference>> diff(Caller caller, std::string sandbox, DiffQuery query) const;

  /// Returns how many bytes came. An archive is extracted into the folder `path`.
  Task<std::uint64_t> upload(FileScope scope, std::string path, FileFormat format, bool parents,
                             NextBytes body, bool replaces = true) const;

  /// Writes several files as root, in place, so a failure leaves a part. Returns their full paths.
  Task<std::vector<std::string>> upload(FileScope scope, FileSequence files, FileMetadata metadata,
                                        bool replaces = true) const;

  // write(), rename(), make_folder() and remove() take effect once per idempotency key. As root,
  // rename() and make_folder() return the new entry, unless the folder existed already.
  Task<void> write(FileScope scope, std::optional<Idempotency> idempotency,
                   std::vector<FileWrite> files, bool parents);
  Task<std::optional<FileEntry>> rename(FileScope scope, std::optional<Idempotency> idempotency,
                                        std::string path, std::string new_path);
  Task<std::optional<FileEntry>> make_folder(FileScope scope,
                                             std::optional<Idempotency> idempotency,
                                             std::string path, bool parents);
  Task<void> remove(FileScope scope, std::optional<Idempotency> idempotency, std::string path,
                    bool recursive);

  /// Only as root. The owner is that of a symbolic link itself.
  Task<FileEntry> set_attributes(FileScope scope, std::string path,
                                 FileAttributes attributes) const;

  /// Each user has one tracker. With the same spec, it carries on.
  Task<TrackingState> enable_tracking(FileScope scope, TrackingSpec spec) const;
  Task<void> disable_tracking(FileScope scope) const;
  Task<ModifiedFiles> modified(FileScope scope, ChangeQuery query) const;

  /// Returns once the watch is armed. It does not keep the sandbox awake, and resumes with it.
  Task<NextChanges> watch(Cause cause, Session session) const;

  // E2B's folder watches, which run as root. They throw `rate_limited` if events were lost.

  /// Returns once the watch is armed. It does not keep the sandbox awake, and ends with the link.
  Task<NextFolderEvents> watch(FileScope scope, FolderWatchSpec spec) const;

  /// Returns the id of a process in the guest, which keeps events until they are polled.
  Task<std::string> start_watcher(FileScope scope, FolderWatchSpec spec) const;

  /// Returns the events since the last poll. A poll that finds none is not recorded in the history.
  Task<std::vector<FolderEvent>> poll_watcher(FileScope scope, std::string id) const;
  Task<void> stop_watcher(FileScope scope, std::string id) const;

 private:
  /// Runs the tool for `access.verb` to its end, records it, and returns its answer.
  Task<std::string> run(FileScope scope, FilesAccessed access, Json fields) const;
  Task<std::optional<FileEntry>> change(FileScope scope, std::optional<Idempotency> idempotency,
                                        FilesAccessed access, Json fields,
                                        std::vector<FileWrite> attachments = {});

  RequestContext context_;
  std::set<std::string> keys_in_use_;
  Condition key_released_;
};

/// Whether a file call was refused because the guest's disk is full.
bool says_disk_full(const Error& error);

}  // namespace airlock
