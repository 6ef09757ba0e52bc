#pragma once

#include <map>

#include "base/files.hpp"
#include "events/machine.hpp"

/// The files of one VM or image. A VMM opens them by these relative names, so a folder can be moved
/// or cloned, and its path may hold any character. Calls may wait for the disk.
namespace airlock::machine_file {

// Files that never change once they exist, and that folders share by hard links.
inline constexpr const char* manifest = "machine.json";
inline constexpr const char* kernel = "vmlinux";
inline constexpr const char* initramfs = "initramfs";
inline constexpr const char* modules = "modules.erofs";
inline constexpr const char* memory = "memory";
inline constexpr const char* changes = "changes";  ///< Only in images of whole files.
inline constexpr const char* state = "state";
inline constexpr const char* kept_vmm = "firecracker";
inline constexpr const char* kept_jailer = "jailer";

// Files that each folder has for itself.
inline constexpr const char* disk = "disk.ext4";
/// Stands in for the flat disk on the way to another host: see packed_folder.hpp.
inline constexpr const char* disk_changes = "disk.changes";
inline constexpr const char* process_record = "vmm.process";
inline constexpr const char* vmm_log = "vmm.log";
inline constexpr const char* control_socket = "control.sock";
inline constexpr const char* link_socket = "link.sock";
inline constexpr const char* console = "console.fifo";
/// Marks a guest that was paused with its processes still running.
inline constexpr const char* unfrozen = "unfrozen";
/// Marks a guest that did not sync its disk when it was last asked to.
inline constexpr const char* unsynced = "unsynced";
/// Marks a guest that a stop has synced, and may have ended. The next boot removes it.
inline constexpr const char* stopped = "stopped";
/// The only subfolder in which a VMM may create files.
inline constexpr const char* vmm_scratch = "vmm";

/// A layer of the root, as EROFS or SquashFS. The lowest is 0, and each takes a virtual device.
inline std::string layer(std::size_t number) { return "layer-" + std::to_string(number) + ".img"; }
inline constexpr std::size_t layers_max = 10;

}  // namespace airlock::machine_file

namespace airlock {

struct MachineManifest {
  int version = 1;
  MachineSize size;
  Platform platform;                                ///< Where the guest was booted.
  std::map<std::string, std::uint64_t> boot_files;  ///< Sizes by name. 0.1.0 recorded none.
};
BOOST_DESCRIBE_STRUCT(MachineManifest, (), (version, size, platform, boot_files))

void write_manifest(const Path& folder, const MachineManifest& manifest);
/// Throws damaged_file() if it is missing or damaged.
MachineManifest read_manifest(const Path& folder);

std::map<std::string, std::uint64_t> measure_boot_files(const Path& folder);
/// Throws damaged_file() if a boot file is missing, or its size is not that in the manifest.
void require_boot_files(const Path& folder, const MachineManifest& manifest);

/// The names of the drives that a guest only reads, in the order in which it must get them.
std::vector<std::string> read_only_drives(const Path& folder);

/// Removes the files that only a running VMM needs. The folder's process must have ended.
void remove_process_files(const Path& folder);

/// Opens a file that a VMM has made, for reading. Throws unless it is a plain file.
File open_untrusted(const Path& path);

/// Hard-links a file that will never change, or copies it durably where that is impossible.
void share_file(const Path& from, const Path& to);

/// Makes the folder `to`, with links to all that the image's guest boots from. Nothing is synced.
void link_boot_files(const Path& image, const Path& to);

}  // namespace airlock
