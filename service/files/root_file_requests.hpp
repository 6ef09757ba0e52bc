#pragma once

#include <map>

#include "service/files/file_requests.hpp"

/// Paths here are spelled as in file_requests.hpp, and may begin with `~`.
namespace airlock {

using FileMetadata = std::map<std::string, std::string>;

struct FileEntry {
  FileInfo own;
  std::optional<FileInfo> target;  ///< Where a symbolic link ends, if it leads anywhere.
  std::string owner;
  std::string group;
  FileMetadata metadata;
};
BOOST_DESCRIBE_STRUCT(FileEntry, (), (own, target, owner, group, metadata))

/// Files that arrive one after another.
struct FileSequence {
  /// Moves on to the next file, once `bytes` has returned none. Empty after the last.
  std::function<Task<std::optional<std::string>>()> next_path;
  NextBytes bytes;
};

struct FolderWatchSpec {
  std::string path;
  bool recursive = false;
  bool with_entries = false;
  bool allow_network_mounts = false;
};
BOOST_DESCRIBE_STRUCT(FolderWatchSpec, (), (path, recursive, with_entries, allow_network_mounts))

/// A rename is `renamed` under the old name, and `created` under the new one.
struct FolderEvent {
  std::string name;  ///< From the watched folder. Empty for that itself.
  ChangeKind kind = ChangeKind::lost;
  std::optional<FileEntry> entry;
};
BOOST_DESCRIBE_STRUCT(FolderEvent, (), (name, kind, entry))

/// Waits for the next events. Returns none once the folder is gone.
using NextFolderEvents = std::function<Task<std::vector<FolderEvent>>()>;

/// File calls that have root's permissions. The scope's user decides only where paths start and who
/// owns new files. Events that were lost are `rate_limited`. Otherwise all holds that FileRequests
/// promises.
class RootFileRequests {
 public:
  RootFileRequests(const RequestContext& context, FileScope scope)
      : context_(context), scope_(std::move(scope)) {}

  Task<FileEntry> stat(std::string path) const;
  Task<std::vector<FileEntry>> list(std::string path, int depth) const;
  Task<Download> read(std::string path, ByteRange range) const;

  /// Writes in place, so a failure leaves what has come. Returns the files' absolute paths.
  Task<std::vector<std::string>> upload(FileSequence files, FileMetadata metadata) const;
  /// Empty if the folder was there already.
  Task<std::optional<FileEntry>> make_folder(std::string path) const;
  Task<FileEntry> rename(std::string path, std::string new_path) const;
  Task<void> remove(std::string path) const;

  /// Returns once the watch is armed. It does not keep the sandbox awake, and ends with the link.
  Task<NextFolderEvents> watch(FolderWatchSpec spec) const;

  /// Returns the id of a process in the guest, which keeps events until they are polled.
  Task<std::string> start_watcher(FolderWatchSpec spec) const;
  /// It enters the history only if it returns some.
  Task<std::vector<FolderEvent>> poll_watcher(std::string id) const;
  Task<void> stop_watcher(std::string id) const;

 private:
  /// Runs the tool for `access.verb` to its end, records it, and returns its answer.
  Task<std::string> run(FilesAccessed access, Json fields) const;

  const RequestContext& context_;
  FileScope scope_;
};

/// Whether a file call was refused because the guest's disk is full.
bool says_disk_full(const Error& error);

}  // namespace airlock
