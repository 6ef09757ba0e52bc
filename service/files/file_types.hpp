#pragma once

#include <map>

#include "base/async.hpp"
#include "base/json.hpp"

/// Paths here are text, in which a byte that is not UTF-8 is NUL and two hex digits.
namespace airlock {

std::string path_from_bytes(std::string_view bytes);
std::optional<std::string> bytes_of_path(std::string_view path);

BOOST_DEFINE_ENUM_CLASS(FileType, file, directory, symlink, other)
BOOST_DEFINE_ENUM_CLASS(ChangeKind, created, modified, removed, renamed, chmod, lost)

struct FileInfo {
  std::string path;
  FileType type = FileType::other;
  std::uint64_t size_bytes = 0;
  std::uint32_t mode = 0;
  std::int64_t modified_ms = 0;
  std::uint32_t owner_uid = 0;
  std::uint32_t owner_gid = 0;
  std::uint64_t link_count = 0;
  std::optional<std::string> symlink_target;
};
BOOST_DESCRIBE_STRUCT(FileInfo, (),
                      (path, type, size_bytes, mode, modified_ms, owner_uid, owner_gid, link_count,
                       symlink_target))

struct FileWrite {
  std::string path;
  std::string bytes;
  bool append = false;
};

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t length = UINT64_MAX;
  bool from_end = false;       ///< The last `length` bytes.
  bool only_if_sized = false;  ///< A file with no true size, as in /proc, comes whole.
};
BOOST_DESCRIBE_STRUCT(ByteRange, (), (offset, length, from_end, only_if_sized))

/// Returns the next bytes, or none at the end. Throws if the rest does not come.
using NextBytes = std::function<Task<std::string>()>;

struct FileExtent {
  std::optional<std::uint64_t> size;  ///< The whole file's. Empty: the extent is unknown.
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};
BOOST_DESCRIBE_STRUCT(FileExtent, (), (size, offset, length))

struct Download {
  FileExtent extent;
  NextBytes next;  ///< Dropping it ends the reading.
};

enum class FileFormat { raw, tar };

struct TrackingSpec {
  std::vector<std::string> roots;  ///< None: the user's home and /tmp.
  std::vector<std::string> include_globs;
  std::vector<std::string> exclude_globs;
  bool use_default_excludes = true;
};

/// Which tracked changes to return. At most one field is set.
struct ChangeQuery {
  std::optional<Duration> window;
  std::optional<Instant> since;
  std::optional<std::string> cursor;
};

struct TrackingState {
  bool enabled = false;
  std::int64_t observed_since_ms = 0;
  std::int64_t retained_since_ms = 0;
  std::string cursor;
  bool overflowed = false;
};
BOOST_DESCRIBE_STRUCT(TrackingState, (),
                      (enabled, observed_since_ms, retained_since_ms, cursor, overflowed))

struct ModifiedFile {
  std::string root;
  std::string path;
  std::int64_t modified_ms = 0;
  std::vector<ChangeKind> kinds;
};
BOOST_DESCRIBE_STRUCT(ModifiedFile, (), (root, path, modified_ms, kinds))

struct ModifiedFiles {
  TrackingState state;
  std::vector<ModifiedFile> files;
};

struct FileChange {
  std::string path;
  ChangeKind kind = ChangeKind::lost;  ///< `lost`: some changes may have been missed.
};
BOOST_DESCRIBE_STRUCT(FileChange, (), (path, kind))

/// Waits for the next changes. Returns none once the folder, or the guest's incarnation, is gone.
/// A call may be cancelled and made again.
using NextChanges = std::function<Task<std::vector<FileChange>>()>;

using FileMetadata = std::map<std::string, std::string>;

/// Only a call with root's permissions fills in more than `own`.
struct FileEntry {
  FileInfo own;
  std::optional<FileInfo> target;  ///< Where a symbolic link ends, if it leads anywhere.
  std::string owner;
  std::string group;
  FileMetadata metadata;
  std::int64_t accessed_ms = 0;
  std::int64_t changed_ms = 0;
};
BOOST_DESCRIBE_STRUCT(FileEntry, (), (own, target, owner, group, metadata, accessed_ms, changed_ms))

/// An empty field leaves that as it is.
struct FileAttributes {
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<std::uint32_t> mode;
};
BOOST_DESCRIBE_STRUCT(FileAttributes, (), (uid, gid, mode))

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
  std::string name;  ///< Relative to the watched folder. Empty for the folder itself.
  ChangeKind kind = ChangeKind::lost;
  std::optional<FileEntry> entry;
};
BOOST_DESCRIBE_STRUCT(FolderEvent, (), (name, kind, entry))

/// Waits for the next events. Returns none once the folder is gone.
using NextFolderEvents = std::function<Task<std::vector<FolderEvent>>()>;

struct DiffQuery {
  std::uint64_t from = 0;
  std::optional<std::uint64_t> to;  ///< Empty: the current step, or the disk if it does not run.
  std::string path = "/";
  bool names_only = false;
};

/// Anything but a folder, as a diff sees it. A symbolic link's content is its target.
struct FileVersion {
  std::string path;
  std::uint32_t mode = 0;  ///< With its type, as stat() has it.
  std::uint32_t owner_uid = 0;
  std::uint32_t owner_gid = 0;
  std::uint64_t size_bytes = 0;
  bool operator==(const FileVersion&) const = default;
};
BOOST_DESCRIBE_STRUCT(FileVersion, (), (path, mode, owner_uid, owner_gid, size_bytes))

BOOST_DEFINE_ENUM_CLASS(NoHunks, binary, too_large)

struct FileDifference {
  std::optional<FileVersion> before;
  std::optional<FileVersion> after;
  std::optional<std::string> hunks;  ///< Of a unified diff, if they were asked for.
  std::optional<NoHunks> omitted;

  [[nodiscard]] const std::string& path() const { return before ? before->path : after->path; }
};

}  // namespace airlock
