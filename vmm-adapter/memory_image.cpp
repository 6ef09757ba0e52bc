#include "vmm-adapter/memory_image.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

#include "events/support/json.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::size_t remembered_checksums_max = 4096;

Failure unusable_image(const char* reason, const std::string& why) {
  return {
      Errc::failed_precondition,
      "the memory image " + why + "; stop the sandbox and start it, to boot from its disk alone",
      {{"reason", reason}}};
}

Failure damaged_image() { return unusable_image("memory_image_damaged", "is damaged"); }

/// Many clones share one memory file, and should not each read all of it.
std::uint32_t remembered_checksum(const Path& file) {
  static std::mutex mutex;
  static std::map<std::array<std::int64_t, 5>, std::uint32_t> known;
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) throw damaged_image();
  const std::array<std::int64_t, 5> identity{
      static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino),
      status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  std::unique_lock lock(mutex);
  if (const auto found = known.find(identity); found != known.end()) return found->second;
  lock.unlock();
  const std::uint32_t checksum = checksum_of_sparse_file(file);
  lock.lock();
  if (known.size() >= remembered_checksums_max) known.clear();
  return known[identity] = checksum;
}

/// Every VM's user may then read the file, if its jail shows it, and none may change it.
void seal(const Path& file) {
  if (chown(file.c_str(), geteuid(), getegid()) != 0 || chmod(file.c_str(), 0444) != 0) {
    throw_system_failure("seal " + file.string());
  }
}

}  // namespace

std::string describe_platform(const Platform& platform) {
  return fmt::format("{} {} ({}, {}) on {}", platform.vmm, platform.vmm_version, platform.accel,
                     platform.devices, platform.cpu);
}

Platform series_of(Platform platform) {
  std::string& version = platform.vmm_version;
  version = version.substr(0, version.find('.', version.find('.') + 1));
  return platform;
}

bool has_memory_image(const Path& folder) { return exists(folder / machine_file::image_record); }

void require_memory_image(const Path& folder) {
  if (!has_memory_image(folder)) throw damaged_image();
}

void publish_memory_image(const Path& folder, RamLayout layout) {
  using namespace machine_file;
  ImageRecord record{.flat = layout != RamLayout::in_state,
                     .has_changes = layout == RamLayout::flat_with_changes,
                     .state_checksum = checksum_of_sparse_file(folder / state)};
  seal(folder / state);
  if (record.flat) {
    seal(folder / memory);
    sync_path(folder / memory);
    record.memory_checksum = remembered_checksum(folder / memory);
  } else {
    std::filesystem::remove(folder / memory);
  }
  if (record.has_changes) {
    seal(folder / changes);
    sync_path(folder / changes);
    record.changes_checksum = checksum_of_sparse_file(folder / changes);
  } else {
    std::filesystem::remove(folder / changes);
  }
  for (const Path& path : {folder / state, folder / disk, folder}) sync_path(path);
  replace_file(folder / image_record, to_text(record));
}

void discard_all_but_base_memory(const Path& folder) {
  std::filesystem::remove(folder / machine_file::image_record);
  // Also if it was gone already: whoever removed it may have died before this sync.
  sync_path(folder);
  std::filesystem::remove(folder / machine_file::state);
  std::filesystem::remove(folder / machine_file::changes);
}

void discard_memory_image(const Path& folder) {
  discard_all_but_base_memory(folder);
  std::filesystem::remove(folder / machine_file::memory);
}

ImageRecord read_memory_image(const Path& folder, const Platform& platform) {
  const Json stored =
      Json::parse(read_file(folder / machine_file::image_record).value_or(""), nullptr, false);
  if (!stored.contains("version") || !exists(folder / machine_file::state)) throw damaged_image();
  require_known_version("the memory image", stored.at("version"), ImageRecord{}.version);
  const Platform writer = read_manifest(folder).platform;
  if (series_of(writer) != series_of(platform)) {
    throw unusable_image(
        "memory_image_incompatible",
        "is from " + describe_platform(writer) + ", and this is " + describe_platform(platform));
  }
  return stored.get<ImageRecord>();
}

void verify_memory_image(const Path& folder, const ImageRecord& record) {
  using namespace machine_file;
  if (checksum_of_sparse_file(folder / state) != record.state_checksum ||
      (record.flat && remembered_checksum(folder / memory) != record.memory_checksum) ||
      exists(folder / changes) != record.has_changes ||
      (record.has_changes &&
       checksum_of_sparse_file(folder / changes) != record.changes_checksum)) {
    throw damaged_image();
  }
}

}  // namespace airlock
