#pragma once

#include "cluster/node.hpp"

namespace airlock::cluster {

/// Runs all at the same time. One that throws cancels the others.
Task<void> all_at_once(std::vector<Task<void>> tasks);

/// The `service_unavailable` for a node that has no lease. `advice` continues its message.
Error node_is_down(const std::string& node, const char* advice = "");

/// The other nodes, for calls that go to several of them.
class Neighbours {
 public:
  /// The timeout of a call that the caller can do without.
  static constexpr std::chrono::seconds brief_timeout{2};
  static constexpr std::chrono::seconds full_timeout{10};

  Neighbours(Node& node, Peers& peers) : node_(node), peers_(peers) {}

  [[nodiscard]] Node& node() const { return node_; }
  [[nodiscard]] Peers& peers() const { return peers_; }

  [[nodiscard]] std::vector<Member> all() const;
  /// Whether the node is in the cluster. Rereads etcd before it says no.
  Task<bool> is_member(std::string name) const;

  /// Calls the members that are up. Throws a member's refusal, but ignores one that is silent.
  Task<void> tell(std::vector<Member> members, std::string verb, Json arguments) const;

  /// Runs `ask` for all other nodes concurrently. Throws `service_unavailable`, naming the node, if
  /// one that owns a sandbox is down. With `missing`, it adds the node to that instead.
  Task<void> ask_owners(std::function<Task<void>(Member)> ask,
                        std::set<std::string>* missing = nullptr) const;

 private:
  Task<void> tell_one(Member member, std::string verb, Json arguments) const;
  Task<void> ask_owner(Member member, std::function<Task<void>(Member)> ask,
                       std::set<std::string>* missing) const;

  Node& node_;
  Peers& peers_;
};

}  // namespace airlock::cluster
