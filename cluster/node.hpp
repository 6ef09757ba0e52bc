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
  Duration trust_tokens_for = std::chrono::minutes(15);  ///< While it cannot reach etcd.
  Duration upload_delay{1000};  ///< How long changes gather before they are uploaded.
};

/// The seams of a node. All of it outlives the node.
struct NodeSurroundings {
  Core& core;
  Coordinator& coordinator;
  ObjectStore& objects;
  FolderStore& folder_store;
  Peers& peers;
  Fence& fence;
};

struct NodeStatus {
  std::int64_t sandboxes = 0;  ///< That it owns, with the deleted ones whose history is kept.
  std::int64_t machines = 0;   ///< Those that have a VM.
  std::int64_t unshipped = 0;  ///< Those with changes that wait to be uploaded.
  bool is_draining = false;
  std::optional<Error> trouble;  ///< What last held up its drain or its uploads, if that lasts.
};
BOOST_DESCRIBE_STRUCT(NodeStatus, (), (sandboxes, machines, unshipped, is_draining, trouble))

/// Where a sandbox is, and how much of it would survive that node's disk.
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

/// One server's part in a cluster: who owns what, and the moving of sandboxes. For the I/O thread
/// only. Refusals are thrown. It ends as a Core does: after the I/O thread's pending work.
class Node {
 public:
  /// Keeps a move from suspending the sandbox, for a few seconds at most.
  using RequestGuard = SharedGuard<MigrationGate>;

  /// Where a request belongs.
  struct OwnerLocation {
    std::optional<Member> elsewhere;  ///< Empty: here. That goes for what exists nowhere, too.
    std::string sandbox;              ///< Set if it is here.
    RequestGuard request_guard;       ///< Then hold this until the answer begins.
  };

  Node(const NodeSurroundings& surroundings, const NodeSettings& settings);
  ~Node();

  /// Registers, and gives up what others have taken meanwhile. Await it before Core::recover().
  /// It waits for as long as etcd is out of reach.
  Task<void> join();
  /// Await it after Core::recover(). Other nodes use this one from then on.
  Task<void> start();
  /// Returns if the others have given this node up. It has to stop, and join again.
  Task<void> expulsion();
  /// Returns once its VMs are frozen, or may be others'.
  Task<void> fencing() const;
  /// Uploads what it can. Await it after Core::drain().
  Task<void> leave();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const NodeSettings& settings() const;
  /// As they were a few seconds ago at most, this one included.
  [[nodiscard]] const std::map<std::string, Member>& members() const;
  Task<void> refresh_members();
  /// The cluster's format, as of the same moment.
  [[nodiscard]] int format() const;
  /// Whether the node owns anything. One that does not need not be asked for lists.
  Task<bool> owns_any(std::string node);
  /// Why this node takes no new sandbox, if it takes none.
  [[nodiscard]] std::optional<std::string> obstacle() const;

  /// `id` is that of a sandbox, or of its session, operation or snapshot. It waits while the
  /// sandbox moves. It asks etcd only if it is not here, and then only if `afresh` or not recently.
  Task<OwnerLocation> locate(std::string id, bool afresh = false);
  /// Returns when the sandbox has left this node. It can be cancelled.
  Task<void> departure_of(std::string sandbox);
  /// The sandbox that a create with this key has made, or is making.
  Task<std::optional<std::string>> sandbox_of_key(std::string key_stream);
  /// The node for a new sandbox. Empty: this one.
  std::optional<Member> place(const std::string& tenant, const std::string& template_name,
                              std::optional<int> memory_mib,
                              const std::set<std::string>& avoided = {});
  /// If the sandbox is here with no VM, and only another node has room for one, moves it there.
  Task<void> find_room_for(std::string sandbox);

  /// These are about a sandbox that is here. An empty `to` stands for the best node.
  Task<Whereabouts> whereabouts(std::string sandbox);
  Task<void> move(std::string sandbox, std::string to);

  /// These go to the node that they name. A drain goes on until the node is empty.
  Task<NodeStatus> status_of(std::string node);
  Task<NodeStatus> set_draining(std::string node, bool is_draining);

  /// Gives up a node that has no lease, and has the others take its sandboxes. Returns how many.
  Task<std::int64_t> forget(std::string node);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::cluster
