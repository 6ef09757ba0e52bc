#pragma once

#include "cluster/blobs/blob_folder_store.hpp"
#include "cluster/node.hpp"
#include "tests/simulation/cluster/fake_etcd.hpp"
#include "tests/simulation/cluster/fake_fence.hpp"
#include "tests/simulation/cluster/fake_object_store.hpp"
#include "tests/simulation/cluster/folder_store_bridge.hpp"

namespace airlock::simulation {

struct Fleet;

class FakePeers final : public cluster::Peers {
 public:
  FakePeers(Fleet& fleet, Site& site) : fleet_(fleet), site_(site) {}
  Task<Json> call(cluster::Member node, std::string verb, Json arguments,
                  Duration timeout) override;
  Task<void> join(cluster::Member /*node*/, std::string /*verb*/, Json /*arguments*/,
                  asio::ip::tcp::socket& /*client*/) override {
    throw Failure(Errc::internal, "simulated guests have no sockets");
  }

 private:
  Fleet& fleet_;
  Site& site_;
};

/// A computer of the cluster, and the server that it has at the moment.
class FleetNode {
 public:
  /// What one server has besides its core.
  struct Life {
    Life(FleetNode& home, Fleet& fleet);
    Life(const Life&) = delete;
    ~Life() { server.abandon_work(); }

    Server server;
    FakePeers peers;
    cluster::BlobFolderStore folder_store;
    FolderStoreBridge bridge;
    std::optional<cluster::Node> node;
    bool listens = false;
  };

  FleetNode(Fleet& fleet, const std::string& name, const Path& folder);

  [[nodiscard]] const std::string& name() const { return computer.site.name; }
  [[nodiscard]] bool listens() const { return life && life->listens; }

  /// Does nothing if a server runs.
  void start();
  void kill() { life.reset(); }
  void cut_power();
  void lose_disk();
  /// As after SIGTERM.
  void shut_down(bool suspend);
  /// Gives the server a turn. False if it has no work. One that exits is started again soon.
  bool step();

  Computer computer;
  FakeCoordinator coordinator;
  FakeObjectStore objects;
  FakeFence fence{computer};
  std::optional<Life> life;
  Instant stalled_until;  ///< Its server gets no turn until then.
  int disks_lost = 0;

 private:
  Task<void> serve();
  Task<void> exit_after(Task<void> task);
  Task<void> leave(bool suspend);

  Fleet& fleet_;
};

/// Three nodes and the services that they stand on.
struct Fleet {
  Fleet(World& outside, const Path& folder);

  FleetNode& named(const std::string& name);
  FleetNode& any() { return nodes[world.dice.below(nodes.size())]; }
  /// Null if none listens.
  FleetNode* any_that_listens();
  /// Gives one of the servers a turn. False if none has work.
  bool step();

  World& world;
  CoreSettings core_settings;
  cluster::NodeSettings node_settings;
  GuestHistory history;
  Network network{world};
  FakeEtcd etcd{world};
  Bucket bucket;
  std::deque<FleetNode> nodes;
  std::size_t favourite = 0;
};

}  // namespace airlock::simulation
