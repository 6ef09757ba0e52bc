#include "cli/commands/backup/restore.hpp"

#include "cli/commands/backup/block_store.hpp"
#include "cli/commands/backup/sparse_blocks.hpp"
#include "events/log/key_value.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::cli {
namespace {

constexpr const char* layout_file = "airlock.json";

Failure checksum_mismatch(const BackupEntry& entry) {
  return damaged_backup(entry.path + " does not match its checksum");
}

/// Of format 1, whose checksum covers each page that is not all zeroes, after its offset.
std::uint64_t restore_whole_file(const Path& backup, const BackupEntry& entry, const File& target,
                                 const StopSignal& stop) {
  const Path stored = backup / backup_file::whole_files / entry.path;
  if (!exists(stored)) throw damaged_backup(entry.path + " is missing");
  const File source = open_untrusted(stored);
  if (source.size() != entry.size) throw checksum_mismatch(entry);
  Sha256 hash;
  std::uint64_t bytes = 0;
  for_each_data_block(source, stop, [&](std::uint64_t offset, std::string_view block) {
    for_each_data_page(block, [&](std::uint64_t at, std::string_view page) {
      hash.update(encode_ordinal(offset + at)).update(page);
      bytes += page.size();
    });
    write_data_pages(target, offset, block);
  });
  if (to_hex(hash.digest()) != entry.sha256) throw checksum_mismatch(entry);
  return bytes;
}

std::uint64_t restore_blocks(const Path& backup, const BackupEntry& entry, const File& target,
                             const StopSignal& stop) {
  for (const BackupBlock& block : entry.blocks) {
    stop.wait(-1, 0, 0);
    const std::optional<std::string> bytes = read_block(backup, block, length_of(block, entry));
    if (!bytes) throw damaged_backup("a block of " + entry.path + " is missing");
    if (to_hex(sha256(*bytes)) != block.sha256) throw checksum_mismatch(entry);
    write_data_pages(target, block.offset, *bytes);
  }
  return entry.data_bytes;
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

BackupSize read_backup(const Path& backup, const Path& data, const StopSignal& stop) {
  const File folder(data, O_RDONLY);
  const Path layout_draft = data / (std::string(layout_file) + ".new");
  BackupSize size;
  read_backup_manifest(backup, [&](const BackupEntry& entry) {
    const Path path = entry.path == layout_file ? layout_draft : data / entry.path;
    make_private_folders(path.parent_path());
    ++size.files;
    if (entry.same_as) return share_file(data / *entry.same_as, path);
    const File target(path, O_WRONLY | O_CREAT | O_EXCL);
    target.resize(entry.size);
    size.bytes += (entry.sha256 ? restore_whole_file : restore_blocks)(backup, entry, target, stop);
    permissions(path, std::filesystem::perms(entry.mode) & std::filesystem::perms::all);
  });
  if (!exists(layout_draft)) throw damaged_backup(std::string(layout_file) + " is missing");
  sync_filesystem_of(folder);
  move_path(layout_draft, data / layout_file);
  return size;
}

}  // namespace airlock::cli
