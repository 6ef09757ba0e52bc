#pragma once

#include "cluster/blobs/folder_store.hpp"
#include "cluster/clients/coordinator.hpp"
#include "cluster/clients/object_store.hpp"
#include "cluster/membership/fence.hpp"
#include "cluster/routing/peers.hpp"
#include "service/core.hpp"

namespace airlock::cluster {

class MigrationGate;

struct NodeSettings {
  std::string name;
  std::string url;
  Takeover takeover = Takeover::manual;
  std::chrono::seconds lease{30};
  Duration trust_tokens_for = std::chrono::minutes(15);  ///< Without reaching etcd.
  Duration upload_delay{1000};  ///< How long changes gather before they are uploaded.
  /// Between two recovery points of a sandbox. Zero: they are taken only on request.
  Duration upload_interval = std::chrono::minutes(1);
};

/// A node's external dependencies, which tests can replace. All must outlive the node.
struct NodeSurroundings {
  Core& core;
  Coordinator& coordinator;
  ObjectStore& objects;
  FolderStore& folder_store;
  Peers& peers;
  Fence& fence;
};

struct NodeStatus {
  std::int64_t sandboxes = 0;  ///< All that it owns, including deleted ones whose history is kept.
  std::int64_t machines = 0;   ///< Those that have a VM.
  std::int64_t unshipped = 0;  ///< Those with changes that wait to be uploaded.
  bool is_draining = false;
  std::optional<Error> trouble;  ///< The error that is holding up its moves or uploads, if any.
};
BOOST_DESCRIBE_STRUCT(NodeStatus, (), (sandboxes, machines, unshipped, is_draining, trouble))

/// Which node has a sandbox, and how much of the sandbox would survive the loss of that node.
struct Whereabouts {
  std::string node;
  std::uint64_t epoch = 0;
  std::uint64_t links = 0;
  std::uint64_t uploaded_links = 0;
  std::optional<Instant> uploaded_disk_from;
  bool is_wholly_uploaded = false;  ///< Never while it has a VM.
  std::optional<Loss> loss;
};
BOOST_DESCRIBE_STRUCT(Whereabouts, (),
                      (node, epoch, links, uploaded_links, uploaded_disk_from, is_wholly_uploaded,
                       loss))

/// How much of a sandbox's work the loss of its node would take now.
struct UploadStatus {
  std::uint64_t links = 0;
  std::uint64_t uploaded_links = 0;
  std::optional<Instant> safe_at;          ///< All that the guest had done by then is uploaded.
  std::int64_t lag_ms = 0;                 ///< Since then, or else since it was created.
  std::optional<std::uint64_t> safe_step;  ///< The latest that is uploaded.
  std::optional<std::string> trouble;
};
BOOST_DESCRIBE_STRUCT(UploadStatus, (),
                      (links, uploaded_links, safe_at, lag_ms, safe_step, trouble))

/// One server's part in a cluster: who owns what, and the moving of sandboxes. For the I/O thread
/// only. Refusals are thrown. It ends as a Core does: after the I/O thread's pending work.
class Node {
 public:
  /// While it is held, a move waits to suspend the sandbox, but for a few seconds at most.
  using RequestGuard = SharedGuard<MigrationGate>;

  /// Which node should serve a request.
  struct OwnerLocation {
    std::optional<Member> elsewhere;  ///< Empty if this node should, as for unknown ids.
    std::string sandbox;              ///< Set if the sandbox is on this node.
    RequestGuard request_guard;       ///< Set with `sandbox`. Hold it until the response begins.
  };

  Node(const NodeSurroundings& surroundings, const NodeSettings& settings);
  ~Node();

  /// Registers, and gives up what others have taken meanwhile. Await it before Core::recover().
  /// It waits for as long as etcd is out of reach.
  Task<void> join();
  /// Await it after Core::recover(). Other nodes use this one from then on.
  Task<void> start();
  /// Returns once the cluster has given this node up. The server must then stop and rejoin.
  Task<void> expulsion();
  /// Returns once the node's lease may have ended, so that its VMs are frozen.
  Task<void> fencing() const;
  /// Uploads pending changes, for five minutes at most. Await it after Core::drain().
  Task<void> leave();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const NodeSettings& settings() const;
  /// The cluster's nodes, this one included. The list may be a few seconds old.
  [[nodiscard]] const std::map<std::string, Member>& members() const;
  Task<void> refresh_members();
  /// The cluster's format version, which may be as old as members().
  [[nodiscard]] int format() const;
  /// Whether every member can take up a stream where another left off.
  [[nodiscard]] bool streams_can_resume() const;
  /// Whether `node` owns any tenant's sandbox. Listings can skip a node that owns none.
  Task<bool> owns_any(std::string node);
  /// Why this node takes no new sandbox, if it takes none.
  [[nodiscard]] std::optional<std::string> obstacle() const;
  /// Like obstacle(), but empty in an outage of etcd through which the sandboxes go on. Such an
  /// outage would otherwise take every node out of a load balancer.
  [[nodiscard]] std::optional<std::string> obstacle_to_traffic() const;

  /// Finds the owner of a sandbox, session, operation or snapshot, and waits while it moves. etcd
  /// is asked only if the id is not here, and its owner is not cached or `afresh` is set.
  Task<OwnerLocation> locate(std::string id, bool afresh = false);
  /// Returns when the sandbox has left this node. It can be cancelled.
  Task<void> departure_of(std::string sandbox);
  /// The sandbox that a create with this key has made, or is making.
  Task<std::optional<std::string>> sandbox_of_key(std::string key_stream);
  /// Chooses the node for a new sandbox. Returns nothing for this node.
  std::optional<Member> place(const std::string& tenant, const std::string& template_name,
                              std::optional<int> memory_mib,
                              const std::set<std::string>& avoided = {});
  /// If the sandbox is here with no VM, and only another node has room for one, moves it there.
  Task<void> find_room_for(std::string sandbox);

  /// These four need the sandbox to be on this node. An empty `to` stands for the best node.
  Task<UploadStatus> upload_status(std::string sandbox);
  /// Returns once the sandbox as it is now, or only its steps, would survive the loss of this node.
  Task<void> upload(std::string sandbox, bool steps_only);
  Task<Whereabouts> whereabouts(std::string sandbox);
  Task<void> move(std::string sandbox, std::string to);

  /// Both are forwarded to `node`. A drain goes on until that node is empty.
  Task<NodeStatus> status_of(std::string node);
  Task<NodeStatus> set_draining(std::string node, bool is_draining);

  /// Gives up a node that has no lease, and has the others take its sandboxes. Returns how many.
  Task<std::int64_t> forget(std::string node);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::cluster
