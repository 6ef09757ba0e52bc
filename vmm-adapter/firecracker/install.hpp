#pragma once

#include "base/files.hpp"
#include "events/machine.hpp"

/// Which Firecracker runs a guest. Most releases refuse the images of the one before, so each
/// machine's folder keeps a Firecracker that reads its image. Calls block.
namespace airlock {

/// The oldest that Airlock supports, and the one that scripts/install-firecracker installs.
inline constexpr std::string_view firecracker_series = "1.16.";

struct FirecrackerInstall {
  Path program;
  std::optional<Path> jailer;
  Platform platform;
  bool is_pinned = false;  ///< Nobody changes these files, so folders can share them.
};

/// Empty if there is no `firecracker` on PATH. Throws if that is broken or too old, or if a jailer
/// is needed and none of the same version is there.
std::optional<FirecrackerInstall> find_firecracker(bool needs_jailer);

/// Copies the programs into `folder`, so that an upgrade on PATH waits for the server's next start.
/// Where programs cannot run from that folder, it returns `install` as it is.
FirecrackerInstall pin_programs(const FirecrackerInstall& install, const Path& folder);

/// Makes them the ones that a machine's folder keeps.
void keep_programs(const FirecrackerInstall& install, const Path& folder);

/// Before a wake: if `installed` reads the folder's image but writes a later format, the folder
/// keeps it from now on, or the next image would have no reader.
void refresh_kept_programs(const FirecrackerInstall& installed, const Path& folder);

/// `installed` if it can read the folder's image, and else the programs that the folder keeps.
/// Throws `failed_precondition` if neither will do.
FirecrackerInstall install_to_wake(const FirecrackerInstall& installed, const Path& folder);

}  // namespace airlock
