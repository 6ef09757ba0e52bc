#include "vmm-adapter/firecracker/install.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <sstream>

#include "events/reason_codes.hpp"
#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

Failure unusable(const std::string& finding) {
  return {Errc::failed_precondition,
          finding + "; scripts/install-firecracker installs one that fits"};
}

std::pair<int, int> major_and_minor(std::string_view version) {
  std::pair<int, int> numbers{};
  char dot = 0;
  std::istringstream(std::string(version)) >> numbers.first >> dot >> numbers.second;
  return numbers;
}

/// Airlock 0.1.0 recorded no snapshot format, so for its images it follows from the version.
std::string snapshot_format_of(const Platform& platform) {
  if (!platform.snapshot_format.empty()) return platform.snapshot_format;
  return platform.vmm_version == "1.16.0" || platform.vmm_version == "1.16.1" ? "10.0.0" : "";
}

bool reads_images_of(const Platform& reader, const Platform& writer) {
  const std::string format = snapshot_format_of(writer);
  if (format.empty()) return reader.vmm_version == writer.vmm_version;
  const auto [major, minor] = major_and_minor(format);
  const auto [own_major, own_minor] = major_and_minor(snapshot_format_of(reader));
  return major == own_major && minor <= own_minor;
}

void copy_program(const Path& program, const Path& copy) {
  copy_sparse_file(program, copy);
  permissions(copy, std::filesystem::perms(0555));
  sync_path(copy);
}

}  // namespace

std::optional<FirecrackerInstall> find_firecracker(bool needs_jailer) {
  const std::optional<Path> program = find_program("firecracker");
  if (!program) return std::nullopt;
  const std::string version = version_of(*program);
  if (major_and_minor(version) < major_and_minor(firecracker_series)) {
    throw unusable(fmt::format("{} is version {}, and Airlock supports Firecracker {}x and later",
                               program->string(), version, firecracker_series));
  }
  std::optional<Path> jailer;
  if (needs_jailer) {
    jailer = find_program("jailer");
    if (!jailer) throw unusable("Firecracker's jailer is not on PATH");
    if (version_of(*jailer) != version) {
      throw unusable(jailer->string() + " is not of Firecracker's version, " + version);
    }
  }
  return FirecrackerInstall{*program,
                            jailer,
                            {.vmm = "firecracker",
                             .vmm_version = version,
                             .accel = "kvm",
                             .cpu = host_cpu(),
                             .devices = firecracker::devices,
                             .cpu_features = host_cpu_features(),
                             .snapshot_format = version_of(*program, "--snapshot-version")}};
}

FirecrackerInstall pin_programs(const FirecrackerInstall& install, const Path& folder) {
  struct statvfs filesystem{};
  if (statvfs(folder.c_str(), &filesystem) != 0 || (filesystem.f_flag & ST_NOEXEC) != 0) {
    return install;
  }
  FirecrackerInstall pinned{folder / machine_file::kept_vmm, std::nullopt, install.platform, true};
  copy_program(install.program, pinned.program);
  if (install.jailer) {
    pinned.jailer = folder / machine_file::kept_jailer;
    copy_program(*install.jailer, *pinned.jailer);
  }
  return pinned;
}

void keep_programs(const FirecrackerInstall& install, const Path& folder) {
  const auto keep = [&](const Path& program, const char* name) {
    const Path draft = (folder / name).concat(".new");
    std::filesystem::remove(draft);
    (install.is_pinned ? share_file : copy_program)(program, draft);
    rename(draft, folder / name);
    // A rename does nothing if both names are of one file already.
    std::filesystem::remove(draft);
  };
  keep(install.program, machine_file::kept_vmm);
  if (install.jailer) keep(*install.jailer, machine_file::kept_jailer);
}

void refresh_kept_programs(const FirecrackerInstall& installed, const Path& folder) {
  MachineManifest manifest = read_manifest(folder);
  Platform& kept = manifest.platform;
  if (kept.vmm_version == installed.platform.vmm_version ||
      !reads_images_of(installed.platform, kept) || reads_images_of(kept, installed.platform)) {
    return;
  }
  // The programs go first, since they read the present image too.
  keep_programs(installed, folder);
  sync_path(folder);
  kept.vmm_version = installed.platform.vmm_version;
  kept.snapshot_format = installed.platform.snapshot_format;
  write_manifest(folder, manifest);
}

FirecrackerInstall install_to_wake(const FirecrackerInstall& installed, const Path& folder) {
  const Platform writer = read_manifest(folder).platform;
  if (reads_images_of(installed.platform, writer)) return installed;
  FirecrackerInstall kept{folder / machine_file::kept_vmm, installed.jailer, writer};
  if (!exists(kept.program)) {
    throw Failure(Errc::failed_precondition,
                  fmt::format("the memory image is from Firecracker {}, which its folder has lost, "
                              "and {} cannot read it; stop the sandbox and start it, to boot from "
                              "its disk alone",
                              writer.vmm_version, installed.platform.vmm_version),
                  {{"reason", name_of(ImageFault::memory_image_incompatible)}});
  }
  // A guest that was booted with no jailer has kept none.
  if (const Path jailer = folder / machine_file::kept_jailer; kept.jailer && exists(jailer)) {
    kept.jailer = jailer;
  }
  return kept;
}

}  // namespace airlock
