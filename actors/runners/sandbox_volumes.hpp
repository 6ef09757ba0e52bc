#pragma once

#include "actors/runners/services.hpp"
#include "events/volume_access.hpp"
#include "network/task_set.hpp"

namespace airlock {

/// Gives one sandbox's guest the volumes that it was created with, and no others.
class SandboxVolumes : public std::enable_shared_from_this<SandboxVolumes> {
 public:
  SandboxVolumes(const Services& services, const Sandbox& sandbox);

  /// Takes over a connection of the guest. It replaces an earlier one to that port.
  void accept(std::string incarnation, int port, asio::ip::tcp::socket guest);
  void cut_all();

  /// Wakes them all, and throws the first error that `matters`.
  Task<void> wake(std::function<bool(const Error&)> matters) const;
  /// Keeps the volumes awake until it is cancelled, so that they keep their room on their hosts.
  Task<void> keep_awake() const;
  /// A guest's memory may come with mounts, which it keeps only if the sandbox has them too.
  /// Returns why the guest could not make one, if so.
  Task<std::optional<Error>> mount_in(std::shared_ptr<Guest> guest) const;

 private:
  Task<void> serve(std::optional<VolumeClient> client, asio::ip::tcp::socket guest) const;

  const Services& services_;
  std::string tenant_;
  std::vector<VolumeMount> mounts_;
  net::TaskSet tasks_;
  std::map<int, net::TaskSet::Canceller> connections_;  ///< By port. All strays share 0.
};

}  // namespace airlock
