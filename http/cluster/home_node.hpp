#pragma once

#include "cluster/node.hpp"

namespace airlock::http {

/// The node that runs a tenant's builds and rate limit; nothing if that is this node. Chosen by
/// rendezvous hashing, so it changes only if that node leaves or drains, or a new node ranks
/// higher.
inline std::optional<cluster::Member> home_node_of(const cluster::Node& node,
                                                   const std::string& tenant) {
  const cluster::Member* home = nullptr;
  std::pair<bool, std::size_t> best;
  for (const auto& [name, member] : node.members()) {
    if (!member.offer) continue;
    const std::pair bid{!member.offer->is_draining,
                        std::hash<std::string>{}(std::string(name).append("\n").append(tenant))};
    if (home != nullptr && bid <= best) continue;
    home = &member;
    best = bid;
  }
  return home == nullptr || home->name == node.name() ? std::nullopt : std::optional(*home);
}

}  // namespace airlock::http
