#include "vmm-adapter/machine_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "events/log/json_file.hpp"
#include "storage/image_record.hpp"

namespace airlock {

void write_manifest(const Path& folder, const MachineManifest& manifest) {
  write_json_file(folder / machine_file::manifest, manifest);
}

MachineManifest read_manifest(const Path& folder) {
  const Path file = folder / machine_file::manifest;
  MachineManifest manifest;
  const auto decode = [&](const Json& stored) { manifest = stored.get<MachineManifest>(); };
  if (!read_json_file(file, MachineManifest{}.version, decode)) throw damaged_file(file);
  return manifest;
}

std::map<std::string, std::uint64_t> measure_boot_files(const Path& folder) {
  std::vector<std::string> names = read_only_drives(folder);
  names.insert(names.end(), {machine_file::kernel, machine_file::initramfs});
  std::map<std::string, std::uint64_t> sizes;
  for (const std::string& name : names) {
    if (!exists(folder / name)) throw damaged_file(folder / name);
    sizes[name] = file_size(folder / name);
  }
  return sizes;
}

void require_boot_files(const Path& folder, const MachineManifest& manifest) {
  for (const auto& [name, bytes] : manifest.boot_files) {
    std::error_code missing;
    if (file_size(folder / name, missing) != bytes) throw damaged_file(folder / name);
  }
}

std::vector<std::string> read_only_drives(const Path& folder) {
  std::vector<std::string> names{machine_file::modules};
  while (exists(folder / machine_file::layer(names.size() - 1))) {
    names.push_back(machine_file::layer(names.size() - 1));
  }
  return names;
}

void remove_process_files(const Path& folder) {
  using namespace machine_file;
  for (const char* name :
       {process_record, vmm_log, control_socket, link_socket, console, vmm_scratch}) {
    remove_all(folder / name);
  }
  // Takes the disk back from the VM's uid, which a later VM may get.
  if (chown((folder / disk).c_str(), geteuid(), getegid()) != 0)
    throw_system_failure("take a disk back");
}

File open_untrusted(const Path& path) {
  File file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status{};
  if (fstat(file.descriptor(), &status) == 0 && S_ISREG(status.st_mode)) return file;
  throw Failure(Errc::operation_failed, path.string() + " is not a plain file");
}

void share_file(const Path& from, const Path& to) {
  if (storage::link_if_present(from, to)) return;
  errno = ENOENT;
  throw_system_failure("link " + from.string() + " to " + to.string());
}

void link_boot_files(const Path& image, const Path& to) {
  using namespace machine_file;
  std::filesystem::create_directory(to);
  for (const char* name : {manifest, kernel, initramfs}) share_file(image / name, to / name);
  for (const std::string& name : read_only_drives(image)) share_file(image / name, to / name);
  for (const char* name : {kept_vmm, kept_jailer}) {
    storage::link_if_present(image / name, to / name);
  }
}

}  // namespace airlock
