#include "cli/commands/backup/backup_writer.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <map>

#include "cli/commands/backup/sparse_blocks.hpp"
#include "cli/terminal/terminal.hpp"

namespace airlock::cli {
namespace {

// So each block is read back once in this many backups.
constexpr unsigned read_back_period = 32;
// Longer than a tick of any filesystem's clock.
constexpr std::time_t settling_seconds = 2;

struct statx status_for_backup(const Path& file) {
  struct statx status{};
  if (statx(AT_FDCWD, file.c_str(), 0, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) {
    throw_system_failure("examine " + file.string());
  }
  return status;
}

/// Empty for a file so fresh that one more write might not change its date. The time of the last
/// change of status is of no use, since each hard link sets it.
std::optional<std::string> fingerprint_of(const struct statx& status) {
  if (status.stx_mtime.tv_sec + settling_seconds > std::time(nullptr)) return std::nullopt;
  return fmt::format("{}:{} {} {}.{} {}.{} {}", status.stx_dev_major, status.stx_dev_minor,
                     status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec,
                     status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec, status.stx_size);
}

}  // namespace

BackupWriter::BackupWriter(Path backup, bool verifies, const StopSignal& stop)
    : backup_(std::move(backup)),
      verifies_(verifies),
      stop_(stop),
      existed_(exists(backup_)),
      lock_(lock_backup_for_writing(backup_)),
      blocks_(backup_) {
  if (!exists(backup_ / backup_file::manifest)) return;
  earlier_ = read_backup_manifest(backup_, [this](BackupEntry entry) {
    blocks_.note_earlier(entry);
    if (entry.sha256 && !entry.same_as) earlier_whole_files_.push_back(entry.path);
    if (const std::optional<std::string> fingerprint = entry.fingerprint) {
      earlier_files_[*fingerprint] = std::move(entry);
    }
  });
}

BackupWriter::~BackupWriter() {
  if (is_complete_) return;
  // If this clean-up fails, the next backup finishes it.
  std::ignore = attempt([this] {
    std::filesystem::remove(backup_ / backup_file::manifest_draft);
    if (try_to_exclude_readers(lock_)) blocks_.remove_new();
    if (earlier_ || exists(backup_ / backup_file::blocks)) return false;
    std::filesystem::remove(lock_.path());
    return existed_ || std::filesystem::remove(backup_);
  });
}

bool BackupWriter::keep_blocks(BackupEntry& entry) {
  return std::ranges::all_of(entry.blocks, [&](BackupBlock& block) {
    stop_.wait(-1, 0, 0);
    return blocks_.keep(block, length_of(block, entry));
  });
}

BackupEntry BackupWriter::store_file(const Path& file, const struct statx& status) {
  BackupEntry entry{.size = status.stx_size, .fingerprint = fingerprint_of(status)};
  if (auto known = earlier_files_.extract(entry.fingerprint.value_or(""))) {
    if (keep_blocks(known.mapped())) return std::move(known.mapped());
  }
  for_each_data_block(File(file, O_RDONLY), stop_, [&](std::uint64_t at, std::string_view bytes) {
    entry.blocks.push_back(blocks_.put(at, bytes));
    entry.data_bytes += data_bytes_in(bytes);
  });
  work_.bytes_read += entry.data_bytes;
  return entry;
}

BackupWork BackupWriter::write(const Path& data, const BackupHeader& header) {
  const Path draft = backup_ / backup_file::manifest_draft;
  std::filesystem::remove(draft);
  BackupManifestWriter manifest(backup_, header);
  for (const std::string& path : earlier_whole_files_) blocks_.index_whole_file(path, stop_);
  blocks_.read_back([this, number = header.number](unsigned char first_byte) {
    return verifies_ || first_byte % read_back_period == number % read_back_period;
  });

  std::map<std::array<std::uint64_t, 3>, std::string> first_names;
  for (const auto& file : std::filesystem::recursive_directory_iterator(data)) {
    if (file.is_directory()) continue;
    const struct statx status = status_for_backup(file);
    const std::string name = file.path().lexically_relative(data);
    const auto [first, is_first] =
        first_names.try_emplace({status.stx_dev_major, status.stx_dev_minor, status.stx_ino}, name);
    BackupEntry entry = is_first ? store_file(file, status)
                                 : BackupEntry{.size = status.stx_size, .same_as = first->second};
    entry.path = name;
    entry.mode = status.stx_mode & ACCESSPERMS;
    manifest.add(entry);
    ++work_.size.files;
    work_.size.bytes += entry.data_bytes;
  }
  work_.bytes_copied = blocks_.bytes_written() + manifest.finish();
  work_.blocks_repaired = blocks_.blocks_repaired();
  sync_filesystem_of(lock_);

  // Set first: if the move is in doubt, the blocks of both backups must stay.
  is_complete_ = true;
  move_path(draft, backup_ / backup_file::manifest);
  remove_what_was_replaced();
  return work_;
}

void BackupWriter::remove_what_was_replaced() const try {
  if (try_to_exclude_readers(lock_)) return blocks_.remove_unused();
  complain("a restore is reading this folder, so its unused blocks stay until the next backup");
} catch (const std::exception& exception) {
  complain(std::string("the backup is complete, but unused blocks stay: ") + exception.what());
}

}  // namespace airlock::cli
