#pragma once

#include "cluster/node.hpp"

namespace airlock::cluster {

/// Runs all at the same time. One that throws cancels the others.
Task<void> all_at_once(std::vector<Task<void>> tasks);

/// The other nodes, for calls that go to several of them.
class Neighbours {
 public:
  /// For a call that the caller can do without.
  static constexpr std::chrono::seconds brief_timeout{2};
  static constexpr std::chrono::seconds full_timeout{10};

  Neighbours(Node& node, Peers& peers) : node_(node), peers_(peers) {}

  [[nodiscard]] Node& node() const { return node_; }
  [[nodiscard]] Peers& peers() const { return peers_; }

  [[nodiscard]] std::vector<Member> all() const;
  /// Asks etcd before it says no.
  Task<bool> is_member(std::string name) const;

  /// Calls those that are up. Throws what one refuses with, but not that one has not answered.
  Task<void> tell(std::vector<Member> members, std::string verb, Json arguments) const;

  /// Runs `ask` for each at the same time. Throws `service_unavailable`, with its name, if one that
  /// owns something is down.
  Task<void> ask_owners(std::function<Task<void>(Member)> ask) const;

 private:
  Task<void> tell_one(Member member, std::string verb, Json arguments) const;
  Task<void> ask_owner(Member member, std::function<Task<void>(Member)> ask) const;

  Node& node_;
  Peers& peers_;
};

}  // namespace airlock::cluster
