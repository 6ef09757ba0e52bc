#pragma once

#include "base/json.hpp"

/// What a cluster adds to a sandbox's history.
namespace airlock {

/// What a sandbox lost when its node failed for good before uploading everything.
struct Loss {
  std::string node;
  std::uint64_t after_link = 0;       ///< Whatever happened after this event is missing.
  std::optional<Instant> after_time;  ///< That event's. Empty if none had been uploaded.
  std::optional<Instant> disk_from;   ///< When the disk was as it is now. Empty: none was uploaded.
  bool kept_memory = false;           ///< Its memory and processes too are as at `disk_from`.
  std::vector<std::string> snapshots;  ///< Those that had not been uploaded.
  /// The history has the events after this one, but the guest has lost their effects.
  std::optional<std::uint64_t> undone_after_link;
};
BOOST_DESCRIBE_STRUCT(Loss, (),
                      (node, after_link, after_time, disk_from, kept_memory, snapshots,
                       undone_after_link))

/// The code of a sandbox whose VM went with a node that was given up.
inline constexpr std::string_view node_lost = "node_lost";

/// The first event of a new owner. From it on, the chain's events carry its epoch.
struct SandboxMoved {
  static constexpr std::string_view type = "sandbox.moved";
  std::string from;
  std::string to;
  std::uint64_t epoch = 0;
  std::optional<Loss> loss;
};
BOOST_DESCRIBE_STRUCT(SandboxMoved, (), (from, to, epoch, loss))

/// An event as its node stored it, so that its hash can be checked.
struct ChainLink {
  std::uint64_t link = 0;
  std::string hash;  ///< In hex.
  std::string bytes;
};
BOOST_DESCRIBE_STRUCT(ChainLink, (), (link, hash, bytes))

/// Events of a lost node that has come back. They happened, but the sandbox went on without them.
struct SideBranchFound {
  static constexpr std::string_view type = "sandbox.side_branch";
  std::string node;
  std::vector<ChainLink> events;
};
BOOST_DESCRIBE_STRUCT(SideBranchFound, (), (node, events))

}  // namespace airlock
