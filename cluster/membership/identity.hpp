#pragma once

#include "base/clock.hpp"
#include "base/crypto.hpp"
#include "cluster/clients/coordinator.hpp"
#include "events/ids.hpp"
#include "events/log/data_directory.hpp"

namespace airlock::cluster {

/// What ties a data directory to its cluster.
struct NodeIdentity {
  int version = 1;
  std::string cluster;
  std::string name;
  std::string disk;         ///< Random. Tells apart two data directories with the same node name.
  bool has_joined = false;  ///< Until it has, the cluster does not know its sandboxes.
};
BOOST_DESCRIBE_STRUCT(NodeIdentity, (), (version, cluster, name, disk, has_joined))

/// Founds the cluster with the directory's key, or gives the directory the cluster's. Await it
/// after claim(), and before the log is opened. It waits for as long as etcd is out of reach.
Task<void> agree_on_identity(Runtime runtime, Coordinator& coordinator, DataDirectory data,
                             std::string node_name, RandomSource random = random_bytes);

/// Throws if the directory belongs to a cluster: served alone, it could run others' sandboxes.
void require_no_membership(const DataDirectory& data);

/// read_identity() and write_identity() block.
std::optional<NodeIdentity> read_identity(const DataDirectory& data);
void write_identity(const DataDirectory& data, const NodeIdentity& identity);

/// Repeats `attempt` for as long as it throws `service_unavailable`.
Task<void> once_available(Clock& clock, std::function<Task<void>()> attempt);

}  // namespace airlock::cluster
