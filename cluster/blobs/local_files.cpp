#include "cluster/blobs/local_files.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "storage/pack.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t remembered_indexes_max = 65536;
// Smaller files can be replaced within one tick of the clock that dates them. Packs are known by
// their random names too, so their size does not matter.
constexpr std::uint64_t remembered_bytes_min = 1024 * 1024;
constexpr std::chrono::minutes unused_file_time_max{10};

struct stat status_of_file(const Path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) throw_system_failure("examine " + file.string());
  return status;
}

bool is_pack_file(const Path& file) {
  return storage::pack_named(file.filename().native()).has_value();
}

std::string identity_of_file(const Path& file) {
  const struct stat status = status_of_file(file);
  return fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     is_pack_file(file) ? file.filename().string() : "");
}

}  // namespace

FileIndex LocalFiles::index_of(const Path& file) {
  const std::string identity = identity_of_file(file);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = indexes_.find(identity); found != indexes_.end()) return found->second;
  }
  FileIndex index = index_file(File(file, O_RDONLY));
  remember(file, index);
  return index;
}

void LocalFiles::remember(const Path& file, const FileIndex& index) {
  if (index.size < remembered_bytes_min && !is_pack_file(file)) return;
  const std::lock_guard lock(mutex_);
  if (indexes_.size() >= remembered_indexes_max) indexes_.clear();
  indexes_[identity_of_file(file)] = index;
  // These two files belong to one suspend, and are useless once the guest has run again.
  if (file.filename() == machine_file::state || file.filename() == machine_file::changes) return;
  make_folder(folder_);
  std::error_code known_already;
  create_hard_link(file, folder_ / digest_of_index(index), known_already);
}

bool LocalFiles::link_to(const std::string& digest, const Path& to) {
  std::error_code absent;
  create_hard_link(folder_ / digest, to, absent);
  return !absent;
}

void LocalFiles::prune() {
  const std::time_t long_ago =
      std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() - unused_file_time_max);
  for (const std::string& digest : list_folder(folder_)) {
    // Removing one of a file's names sets its ctime.
    const struct stat status = status_of_file(folder_ / digest);
    if (status.st_nlink == 1 && status.st_ctime < long_ago) remove(folder_ / digest);
  }
}

}  // namespace airlock::cluster
