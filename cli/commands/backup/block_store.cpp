#include "cli/commands/backup/block_store.hpp"

#include <sys/stat.h>

#include <map>
#include <set>

#include "cli/commands/backup/sparse_blocks.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::cli {
namespace {

// The start of 2020, in whole and even seconds, which every filesystem can store.
constexpr std::time_t untouched_date = 1'577'836'800;

Path file_of_block(const Path& backup, const BackupBlock& block) {
  if (block.within) return backup / backup_file::whole_files / block.within->path;
  return backup / backup_file::blocks / block.sha256.substr(0, 2) / block.sha256;
}

// Where this fails, the block is only read back by every backup.
void mark_untouched(const Path& file) {
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = untouched_date}}};
  utimensat(AT_FDCWD, file.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

bool looks_untouched(const Path& file, const BackupBlock& block, std::size_t length) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  return status.st_mtime == untouched_date &&
         (block.within ? size >= block.within->offset + length : size == length);
}

/// Removes the files below `folder` that are not needed, and the folders that are then empty.
void remove_files_unless(const Path& folder, const std::function<bool(const Path&)>& is_needed) {
  if (!is_directory(symlink_status(folder))) return;
  for (const std::string& name : list_folder(folder)) {
    const Path path = folder / name;
    if (is_directory(symlink_status(path))) {
      remove_files_unless(path, is_needed);
    } else if (!is_needed(path)) {
      std::filesystem::remove(path);
    }
  }
  if (is_empty(folder)) std::filesystem::remove(folder);
}

// A filesystem that has no holes gets the space back with the file's last block.
void punch_out_all_but(const Path& path, const std::set<std::uint64_t>& offsets) {
  if (hard_link_count(path) > 1) return;  // Someone keeps the old backup, by `cp -al`.
  const File file(path, O_WRONLY | O_NOFOLLOW);
  std::uint64_t start = 0;
  const auto punch_until = [&](std::uint64_t end) {
    if (end <= start) return;
    fallocate(file.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(start), static_cast<off_t>(end - start));
  };
  for (const std::uint64_t offset : offsets) {
    punch_until(offset);
    start = offset + backup_block_bytes;
  }
  punch_until(file.size());
}

}  // namespace

std::optional<std::string> read_block(const Path& backup, const BackupBlock& block,
                                      std::size_t length) {
  const Path path = file_of_block(backup, block);
  if (!exists(path)) return std::nullopt;
  const File file = open_untrusted(path);
  // One byte more shows a file that has grown.
  return block.within ? file.read_at(block.within->offset, length) : file.read_at(0, length + 1);
}

void BlockStore::note_earlier(const BackupEntry& entry) {
  for (const BackupBlock& block : entry.blocks) {
    blocks_[block.sha256] = {.within = block.within, .is_earlier = true};
  }
}

// What is damaged gets another digest here, which no file in the data directory asks for.
void BlockStore::index_whole_file(const std::string& path, const StopSignal& stop) {
  const auto index = [&](std::uint64_t offset, std::string_view bytes) {
    blocks_.try_emplace(to_hex(sha256(bytes)), Stored{BlockPlace{path, offset}, Health::whole});
  };
  try {
    for_each_data_block(open_untrusted(backup_ / backup_file::whole_files / path), stop, index);
  } catch (const Failure&) {
    ++blocks_repaired_;
  }
}

bool BlockStore::is_whole(const BackupBlock& block, std::size_t length, bool may_trust) const {
  const Path file = file_of_block(backup_, block);
  const auto first_byte = static_cast<unsigned char>(from_hex(block.sha256)->front());
  if (may_trust && !is_due_(first_byte) && looks_untouched(file, block, length)) return true;
  auto bytes = attempt([&] { return read_block(backup_, block, length); });
  if (bytes.error() != nullptr || !bytes.value()) return false;
  if (to_hex(sha256(*bytes.value())) != block.sha256) return false;
  // A whole file has other blocks, which have yet to be checked.
  if (!block.within) mark_untouched(file);
  return true;
}

// A block that no manifest names was left by a backup that was cut short, and may be torn.
bool BlockStore::keep(BackupBlock& block, std::size_t length) {
  Stored& stored = blocks_[block.sha256];
  block.within = stored.within;
  if (stored.health == Health::unchecked) {
    stored.health = is_whole(block, length, stored.is_earlier) ? Health::whole : Health::damaged;
  }
  stored.is_used = stored.health == Health::whole;
  return stored.is_used;
}

BackupBlock BlockStore::put(std::uint64_t offset, std::string_view bytes) {
  BackupBlock block{offset, to_hex(sha256(bytes))};
  if (keep(block, bytes.size())) return block;
  Stored& stored = blocks_.at(block.sha256);
  block.within.reset();
  write(block, bytes, stored.is_earlier);
  stored = {.health = Health::whole, .is_earlier = stored.is_earlier, .is_used = true};
  return block;
}

void BlockStore::write(const BackupBlock& block, std::string_view bytes, bool is_repair) {
  const Path path = file_of_block(backup_, block);
  make_private_folders(path.parent_path());
  const File draft(path.string() + ".new", O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  write_data_pages(draft, 0, bytes);
  if (draft.size() != bytes.size()) draft.resize(bytes.size());
  // The earlier manifest names it, so after a power cut it would be trusted.
  if (is_repair) draft.sync();
  mark_untouched(draft.path());
  std::filesystem::rename(draft.path(), path);
  bytes_written_ += data_bytes_in(bytes);
  if (is_repair) ++blocks_repaired_;
}

void BlockStore::remove_block_files(bool Stored::* is_needed) const {
  remove_files_unless(backup_ / backup_file::blocks, [&](const Path& file) {
    const auto found = blocks_.find(file.filename());
    return found != blocks_.end() && !found->second.within && found->second.*is_needed;
  });
}

void BlockStore::trim_whole_files() const {
  std::map<Path, std::set<std::uint64_t>> used;
  for (const auto& [digest, stored] : blocks_) {
    if (!stored.within || !stored.is_used) continue;
    used[file_of_block(backup_, {.within = stored.within})].insert(stored.within->offset);
  }
  remove_files_unless(backup_ / backup_file::whole_files,
                      [&](const Path& file) { return used.contains(file); });
  for (const auto& [file, offsets] : used) {
    punch_out_all_but(file, offsets);
    mark_untouched(file);
  }
}

void BlockStore::remove_unused() const {
  remove_block_files(&Stored::is_used);
  trim_whole_files();
}

void BlockStore::remove_new() const { remove_block_files(&Stored::is_earlier); }

}  // namespace airlock::cli
