#pragma once

#include "guest/agent/posix.hpp"
#include "guest/protocol/volumes.hpp"

namespace airlock::guest {

/// It is cheap, and true for any use of NFS since the boot.
bool has_had_volumes();

/// Mounts those that are missing, and detaches all other volumes. It waits for their servers.
/// Returns why one could not be mounted, or nothing.
std::string mount_volumes(std::vector<protocol::VolumeMount> wanted);

/// Makes a frozen guest fit to be copied: it then has nothing to write to its volumes, and trusts
/// nothing that it has cached of them. With nothing to write, it needs no server.
class VolumeFlush {
 public:
  VolumeFlush();
  /// For a Worker, as it does not allocate.
  void run() const;

 private:
  std::vector<protocol::VolumeMount> volumes_;
  std::vector<Descriptor> open_files_;
};

}  // namespace airlock::guest
