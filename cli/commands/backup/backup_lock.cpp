#include "cli/commands/backup/backup_lock.hpp"

#include <sys/stat.h>

#include "cli/commands/backup/manifest.hpp"

namespace airlock::cli {
namespace {

constexpr off_t writers_byte = 0;
constexpr off_t readers_byte = 1;
constexpr int lock_retry_milliseconds = 50;

bool try_to_lock_byte(const File& file, short kind, off_t byte) {
  struct flock range{.l_type = kind, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  if (fcntl(file.descriptor(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_system_failure("lock " + file.path().string());
  return false;
}

bool is_empty_or_backup(const Path& folder) {
  using namespace backup_file;
  if (!is_directory(folder)) return !exists(folder);
  const std::vector<std::string> names = list_folder(folder);
  const auto is_ours = [](const std::string& name) {
    return name == manifest || name == manifest_draft || name == blocks || name == whole_files ||
           name == lock;
  };
  return names.empty() || (std::ranges::all_of(names, is_ours) &&
                           (exists(folder / lock) || exists(folder / manifest)));
}

bool has_been_removed(const File& file) {
  struct stat status{};
  return fstat(file.descriptor(), &status) != 0 || status.st_nlink == 0;
}

}  // namespace

File lock_backup_for_writing(const Path& backup) {
  if (!is_empty_or_backup(backup)) {
    throw Failure(Errc::conflict,
                  backup.string() + " is not an empty folder, nor a backup alone; choose another");
  }
  // The manifest may be another program's, whose folder must not get a lock.
  if (!exists(backup / backup_file::lock) && exists(backup / backup_file::manifest)) {
    read_backup_manifest(backup, [](const BackupEntry& /*entry*/) {});
  }
  make_folder(backup);
  permissions(backup, std::filesystem::perms::owner_all);
  File lock(backup / backup_file::lock, O_RDWR | O_CREAT | O_NOFOLLOW);
  // A first backup that fails removes the file, while it has the lock.
  if (!try_to_lock_byte(lock, F_WRLCK, writers_byte) || has_been_removed(lock)) {
    throw Failure(Errc::conflict, "another backup is being written to " + backup.string());
  }
  sync_path(backup);
  return lock;
}

bool try_to_exclude_readers(const File& writers_lock) {
  return try_to_lock_byte(writers_lock, F_WRLCK, readers_byte);
}

std::optional<File> lock_backup_for_reading(const Path& backup, const StopSignal& stop) {
  if (!is_regular_file(backup / backup_file::lock)) return std::nullopt;
  File lock(backup / backup_file::lock, O_RDONLY);
  while (!try_to_lock_byte(lock, F_RDLCK, readers_byte)) stop.wait(-1, 0, lock_retry_milliseconds);
  return lock;
}

}  // namespace airlock::cli
