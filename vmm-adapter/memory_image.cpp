#include "vmm-adapter/memory_image.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "events/reason_codes.hpp"
#include "storage/flat_file.hpp"
#include "storage/memory_cache.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/whole_image.hpp"

namespace airlock {
namespace {

Failure unusable_image(ImageFault fault, const std::string& why) {
  return {
      Errc::failed_precondition,
      "the memory image " + why + "; stop the sandbox and start it, to boot from its disk alone",
      {{"reason", name_of(fault)}}};
}

/// Returns false if the folder's record was replaced meanwhile, so that the caller tries again.
bool link_record_and_its_files(const Path& from, const Path& to) {
  using storage::link_if_present;
  const bool has_image = link_if_present(from / storage::image_file, to / storage::image_file);
  const char* name = has_image ? storage::image_file : storage::parent_file;
  if (!has_image && !link_if_present(from / name, to / name)) return !has_memory_image(from);

  // If the record is damaged, every stored file is linked, so that it can still be repaired.
  auto record = attempt([&] { return storage::read_record(to / name); });
  if (record.error() == nullptr && record.value()) {
    for (const auto& [pack, pointers] : record.value()->pointers()) {
      link_if_present(from / storage::pack_name(pack), to / storage::pack_name(pack));
    }
    if (has_image) link_if_present(from / machine_file::state, to / machine_file::state);
  } else if (has_image) {
    for (const std::string& other : list_folder(from)) {
      if (is_stored_file(other) && other != name) link_if_present(from / other, to / other);
    }
  }
  return read_file(from / name) == read_file(to / name);
}

}  // namespace

std::string describe_platform(const Platform& platform) {
  return fmt::format(
      "{} {} ({}, {}) on {}{}", platform.vmm, platform.vmm_version, platform.accel,
      platform.devices, platform.cpu,
      platform.cpu_features.empty() ? "" : " with features " + platform.cpu_features);
}

bool can_wake(const Platform& host, const Platform& image) {
  const auto series = [](const std::string& version) {
    return version.substr(0, version.find('.', version.find('.') + 1));
  };
  // 0.1.0 recorded no features.
  const bool same_features = host.cpu_features == image.cpu_features || host.cpu_features.empty() ||
                             image.cpu_features.empty();
  // A Firecracker that can read an image travels with it. QEMU reads those of its own series.
  const bool has_reader =
      image.vmm == "firecracker" || series(host.vmm_version) == series(image.vmm_version);
  return host.vmm == image.vmm && host.accel == image.accel && host.devices == image.devices &&
         host.cpu == image.cpu && same_features && has_reader;
}

void require_platform(const Path& folder, const Platform& platform) {
  const Platform writer = read_manifest(folder).platform;
  if (!can_wake(platform, writer)) {
    throw unusable_image(
        ImageFault::memory_image_incompatible,
        "is from " + describe_platform(writer) + ", and this is " + describe_platform(platform));
  }
}

bool has_memory_image(const Path& folder) { return exists(folder / storage::image_file); }

void require_memory_image(const Path& folder) {
  if (has_memory_image(folder)) return;
  throw damaged_image((folder / storage::image_file).string() + " is missing");
}

Failure damaged_image(const std::string& why) {
  return unusable_image(ImageFault::memory_image_damaged,
                        why.empty() ? "is damaged" : "cannot be read, as " + why);
}

storage::ImageRecord open_memory_image(const Path& folder) {
  require_memory_image(folder);
  std::optional<storage::ImageRecord> record = storage::read_record(folder / storage::image_file);
  if (!record) return import_whole_image(folder);
  if (!exists(folder / machine_file::state) ||
      checksum_of_sparse_file(folder / machine_file::state) != record->state_checksum) {
    throw damaged_image((folder / machine_file::state).string() + " is missing or damaged");
  }
  return std::move(*record);
}

void retire_memory_image(const Path& folder) {
  if (has_memory_image(folder)) rename(folder / storage::image_file, folder / storage::parent_file);
  // Synced even with no rename here: an earlier server may have renamed it and died before syncing.
  sync_path(folder);
  std::filesystem::remove(folder / machine_file::state);
  std::filesystem::remove(folder / machine_file::changes);
}

void discard_memory_image(const Path& folder) {
  const File lock = storage::lock_folder(folder);
  if (const Path disk = folder / machine_file::disk; !exists(disk) && has_memory_image(folder)) {
    const Path draft = disk.string() + ".new";
    std::filesystem::remove(draft);
    storage::restore_file(draft, folder, open_memory_image(folder).disk).sync();
    rename(draft, disk);
  }
  retire_memory_image(folder);
  storage::remove_flat_memory(folder);
  storage::ImageRecord parent = storage::read_parent(folder);
  parent.memory = {};
  // A stop must work on a full disk, and without the record the next capture only takes longer.
  std::ignore = attempt([&] {
    std::filesystem::remove(folder / storage::parent_file);
    if (parent.disk.pages != 0) storage::write_parent(folder, parent);
    return Done{};
  });
  storage::remove_unused_packs(folder);
}

bool is_stored_file(const std::string& name) {
  using namespace storage;
  for (const char* known : {image_file, parent_file, memory_file, memory_list_file,
                            machine_file::state, machine_file::changes}) {
    if (name == known) return true;
  }
  return pack_named(name).has_value();
}

void link_stored_files(const Path& from, const Path& to) {
  while (!link_record_and_its_files(from, to)) {
    for (const std::string& name : list_folder(to)) {
      if (is_stored_file(name)) std::filesystem::remove(to / name);
    }
  }
}

void seal_file(const Path& file) {
  if (chown(file.c_str(), geteuid(), getegid()) != 0 || chmod(file.c_str(), 0444) != 0) {
    throw_system_failure("seal " + file.string());
  }
}

}  // namespace airlock
