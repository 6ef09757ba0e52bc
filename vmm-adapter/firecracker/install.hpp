#pragma once

#include "base/files.hpp"
#include "events/machine.hpp"

/// Which Firecracker runs a guest. Most releases refuse the images of the one before, so each
/// machine's folder keeps a Firecracker that reads its image. Calls block.
namespace airlock {

/// The oldest release series that Airlock supports, which scripts/install-firecracker installs.
inline constexpr std::string_view firecracker_series = "1.16.";

struct FirecrackerInstall {
  Path program;
  std::optional<Path> jailer;
  Platform platform;
  bool is_pinned = false;  ///< The files are private copies, so folders may hard-link them.
};

/// Looks for `firecracker` on PATH, and returns nullopt if there is none. Throws if it is broken or
/// too old, or if a jailer is needed and none of the same version is there.
std::optional<FirecrackerInstall> find_firecracker(bool needs_jailer);

/// Copies the programs into `folder`, so that an upgrade on PATH waits for the server's next start.
/// Where programs cannot run from that folder, it returns `install` as it is.
FirecrackerInstall pin_programs(const FirecrackerInstall& install, const Path& folder);

/// Links or copies Firecracker and its jailer into a machine's folder, to read its images later.
void keep_programs(const FirecrackerInstall& install, const Path& folder);

/// Call before a wake. If `installed` can read the folder's image but writes a later format, it
/// replaces the folder's kept programs, which could not read the next image.
void refresh_kept_programs(const FirecrackerInstall& installed, const Path& folder);

/// Returns `installed` if it can read the folder's image, and else the folder's kept programs.
/// Throws `failed_precondition` if neither will do.
FirecrackerInstall install_to_wake(const FirecrackerInstall& installed, const Path& folder);

}  // namespace airlock
