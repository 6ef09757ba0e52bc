#include "cli/backup/archive.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "events/store/key_value.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::cli {
namespace {

constexpr std::size_t backup_page_bytes = 4096;
constexpr std::size_t backup_block_bytes = 64 * backup_page_bytes;
constexpr unsigned permission_bits = 0777;

constexpr const char* backup_files = "files";
constexpr const char* layout_file = "airlock.json";

class SparseCopier {
 public:
  explicit SparseCopier(const StopSignal& stop) : stop_(stop) {}

  /// Returns the SHA-256 of each page that is not all zeroes, after its offset. So the digest does
  /// not depend on where a filesystem has holes, and a hole takes no time.
  std::string copy(const File& source, const Path& to) {
    const File target(to, O_WRONLY | O_CREAT | O_EXCL);
    target.resize(source.size());
    Sha256 hash;
    for (off_t offset = 0; (offset = lseek(source.descriptor(), offset, SEEK_DATA)) >= 0;
         offset += backup_block_bytes) {
      stop_.wait(-1, 0, 0);
      offset -= offset % static_cast<off_t>(backup_page_bytes);
      copy_block(source.read_at(offset, backup_block_bytes), offset, target, hash);
    }
    if (errno != ENXIO) throw_system_failure("read " + source.path().string());
    return to_hex(hash.digest());
  }

  [[nodiscard]] std::uint64_t bytes_written() const { return bytes_written_; }

 private:
  void copy_block(std::string_view block, std::uint64_t offset, const File& target, Sha256& hash) {
    static const std::string zeroes(backup_page_bytes, 0);
    std::size_t run_start = 0;
    const auto write_run_until = [&](std::size_t end) {
      if (end <= run_start) return;
      target.write_at(offset + run_start, block.substr(run_start, end - run_start));
      bytes_written_ += end - run_start;
    };
    for (std::size_t at = 0; at < block.size(); at += backup_page_bytes) {
      const std::string_view page = block.substr(at, backup_page_bytes);
      if (zeroes.starts_with(page)) {
        write_run_until(at);
        run_start = at + backup_page_bytes;
      } else {
        hash.update(encode_ordinal(offset + at)).update(page);
      }
    }
    write_run_until(block.size());
  }

  const StopSignal& stop_;
  std::uint64_t bytes_written_ = 0;
};

// Unlike make_folder(), it leaves the syncing to one call at the end.
void make_private_folders(const Path& path) {
  if (is_directory(path)) return;
  make_private_folders(path.parent_path());
  if (mkdir(path.c_str(), 0700) != 0) throw_system_failure("make the folder " + path.string());
}

void sync_filesystem_of(const Path& folder) {
  if (syncfs(File(folder, O_RDONLY).descriptor()) != 0) {
    throw_system_failure("sync " + folder.string());
  }
}

/// The first entry of each file that may have other names.
using EntriesByInode = std::map<std::pair<dev_t, ino_t>, BackupEntry>;

BackupEntry store_file(const Path& data, const Path& name, const Path& backup, SparseCopier& copier,
                       EntriesByInode& stored) {
  const File source(data / name, O_RDONLY);
  struct stat status{};
  if (fstat(source.descriptor(), &status) != 0) throw_system_failure("examine " + name.string());
  const std::pair inode(status.st_dev, status.st_ino);
  if (const auto found = stored.find(inode); found != stored.end()) {
    BackupEntry entry = found->second;
    entry.same_as = std::exchange(entry.path, name);
    return entry;
  }
  const Path target = backup / backup_files / name;
  make_private_folders(target.parent_path());
  BackupEntry entry{name, status.st_mode & permission_bits, source.size(),
                    copier.copy(source, target)};
  // Output has one name, and is what grows with history.
  if (*name.begin() != "output") stored.emplace(inode, entry);
  return entry;
}

void restore_file(const Path& backup, const BackupEntry& entry, const Path& target,
                  SparseCopier& copier) {
  const Path stored = backup / backup_files / entry.path;
  if (!exists(stored)) throw damaged_backup(entry.path + " is missing");
  const File source = open_untrusted(stored);
  if (source.size() != entry.size || copier.copy(source, target) != entry.sha256) {
    throw damaged_backup(entry.path + " does not match its checksum");
  }
  permissions(target, std::filesystem::perms(entry.mode & permission_bits));
}

}  // namespace

FreshFolder::FreshFolder(Path path) : path_(std::move(path)), existed_(exists(path_)) {
  if (existed_ && !(is_directory(path_) && is_empty(path_))) {
    throw Failure(Errc::conflict, path_.string() + " is not an empty folder; choose another");
  }
  make_folder(path_);
  permissions(path_, std::filesystem::perms::owner_all);
}

FreshFolder::~FreshFolder() {
  if (kept_) return;
  // What cannot be removed is still neither a backup nor a data directory.
  std::ignore = attempt([this] {
    for (const std::string& name : list_folder(path_)) remove_all(path_ / name);
    return existed_ || std::filesystem::remove(path_);
  });
}

BackupSize write_backup(const Path& data, const Path& backup, const BackupHeader& header,
                        const StopSignal& stop) {
  BackupManifestWriter manifest(backup, header);
  SparseCopier copier(stop);
  EntriesByInode stored;
  std::uint64_t files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(data)) {
    if (entry.is_directory()) continue;
    manifest.add(store_file(data, entry.path().lexically_relative(data), backup, copier, stored));
    ++files;
  }
  sync_filesystem_of(backup);
  manifest.publish();
  return {files, copier.bytes_written()};
}

BackupSize read_backup(const Path& backup, const Path& data, const StopSignal& stop) {
  const Path layout_draft = data / (std::string(layout_file) + ".new");
  SparseCopier copier(stop);
  std::uint64_t files = 0;
  read_backup_manifest(backup, [&](const BackupEntry& entry) {
    const Path target = entry.path == layout_file ? layout_draft : data / entry.path;
    make_private_folders(target.parent_path());
    if (entry.same_as) {
      share_file(data / *entry.same_as, target);
    } else {
      restore_file(backup, entry, target, copier);
    }
    ++files;
  });
  if (!exists(layout_draft)) throw damaged_backup(std::string(layout_file) + " is missing");
  sync_filesystem_of(data);
  move_path(layout_draft, data / layout_file);
  return {files, copier.bytes_written()};
}

}  // namespace airlock::cli
