#pragma once

#include <set>

#include "service/request_context.hpp"

/// Paths here are text, in which a byte that is not UTF-8 is NUL and two hex digits.
namespace airlock {

std::string path_from_bytes(std::string_view bytes);
std::optional<std::string> bytes_of_path(std::string_view path);

/// Who asks, in which sandbox, and as which of its users.
struct FileScope {
  Caller caller;
  std::string sandbox;
  std::optional<std::string> user;  ///< Otherwise the template's.
};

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
  std::optional<std::uint64_t> size;  ///< Of the whole file. Without it, nothing is known.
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

/// At most one is set.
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

class RootFileRequests;

/// What clients can do with a sandbox's files. Refusals are thrown. Each call counts as use of the
/// sandbox, and what succeeds is on the guest's disk and in the sandbox's history.
class FileRequests {
 public:
  explicit FileRequests(const RequestContext& context)
      : context_(context), key_released_(context.services.runtime.io) {}

  /// Does not follow a final symbolic link.
  Task<FileInfo> stat(FileScope scope, std::string path) const;
  /// Depth first, in the order of the names' bytes.
  Task<std::vector<FileInfo>> list(FileScope scope, std::string path, int depth) const;
  Task<Download> read(FileScope scope, std::string path, ByteRange range) const;
  Task<Download> read_tar(FileScope scope, std::string path) const;

  /// Returns how many bytes came. An archive is extracted into the folder `path`.
  Task<std::uint64_t> upload(FileScope scope, std::string path, FileFormat format, bool parents,
                             NextBytes body) const;

  // These four take effect once for each key.
  Task<void> write(FileScope scope, std::optional<Idempotency> idempotency,
                   std::vector<FileWrite> files, bool parents);
  Task<void> rename(FileScope scope, std::optional<Idempotency> idempotency, std::string path,
                    std::string new_path);
  Task<void> make_folder(FileScope scope, std::optional<Idempotency> idempotency, std::string path,
                         bool parents);
  Task<void> remove(FileScope scope, std::optional<Idempotency> idempotency, std::string path,
                    bool recursive);

  /// Each user has one tracker. With the same spec, it carries on.
  Task<TrackingState> enable_tracking(FileScope scope, TrackingSpec spec) const;
  Task<void> disable_tracking(FileScope scope) const;
  Task<ModifiedFiles> modified(FileScope scope, ChangeQuery query) const;

  /// Returns once the watch is armed. It does not keep the sandbox awake, and resumes with it.
  Task<NextChanges> watch(Cause cause, Session session) const;

  [[nodiscard]] RootFileRequests as_root(FileScope scope) const;

 private:
  Task<void> change(FileScope scope, std::optional<Idempotency> idempotency, FilesAccessed access,
                    Json fields, std::vector<FileWrite> attachments = {});

  RequestContext context_;
  std::set<std::string> keys_in_use_;
  Condition key_released_;
};

}  // namespace airlock
