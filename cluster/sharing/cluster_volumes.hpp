#pragma once

#include "cluster/sharing/neighbours.hpp"
#include "events/volume_access.hpp"

namespace airlock::cluster {

/// Reaches a volume on whichever node has its keeper, and serves this node's volumes to the others.
class ClusterVolumes final : public VolumeAccess {
 public:
  ClusterVolumes(const NodeSurroundings& around, const Neighbours& neighbours);
  ClusterVolumes(const ClusterVolumes&) = delete;
  ClusterVolumes& operator=(const ClusterVolumes&) = delete;
  ~ClusterVolumes() override;

  Task<void> wake(VolumeClient client) override;
  Task<void> serve(VolumeClient client, asio::ip::tcp::socket& guest) override;

 private:
  /// Wakes the volume, and returns its node unless that is this one.
  Task<std::optional<Member>> reach(const VolumeClient& client, bool afresh);
  Task<std::optional<Member>> reach(const VolumeClient& client);
  Task<Json> answer_wake(Json asked);

  Core& core_;
  const Neighbours& neighbours_;
  VolumeAccess& here_;
};

}  // namespace airlock::cluster
