#pragma once

#include "base/async.hpp"
#include "events/selection.hpp"

namespace airlock {

struct Services;

/// The types of the events that leave the server. None has a command's text, or a message.
inline constexpr std::array<std::string_view, 9> fleet_event_types{
    "sandbox.created", "sandbox.running", "sandbox.paused", "sandbox.suspended", "sandbox.stopped",
    "sandbox.failed",  "sandbox.deleted", "command.exited", "command.failed"};

struct FleetEventFilter {
  std::string tenant;
  std::vector<std::string> types;  ///< Empty: all.
  Labels labels;
  Instant since;
};
BOOST_DESCRIBE_STRUCT(FleetEventFilter, (), (tenant, types, labels, since))

struct FleetEvent {
  std::uint64_t position = 0;  ///< In its node's log.
  std::string id;              ///< The same on every node.
  std::string sandbox;
  std::string type;
  std::string text;  ///< As JSON.
};
BOOST_DESCRIBE_STRUCT(FleetEvent, (), (position, id, sandbox, type, text))

struct FleetEventPage {
  std::vector<FleetEvent> events;
  std::uint64_t position = 0;  ///< How far the log has been read.
  bool has_more = false;
};
BOOST_DESCRIBE_STRUCT(FleetEventPage, (), (events, position, has_more))

/// How far each node's log has been read.
struct FleetCursor {
  static constexpr std::uint64_t end = UINT64_MAX;

  std::map<std::string, std::uint64_t> positions;
  std::uint64_t of_other_nodes = 0;

  [[nodiscard]] std::uint64_t of(const std::string& node) const {
    const auto found = positions.find(node);
    return found == positions.end() ? of_other_nodes : found->second;
  }
};

/// Reads a tenant's events from the log itself, so that they cost no write.
class FleetEvents {
 public:
  using Pages = std::map<std::string, FleetEventPage>;  ///< By node.

  explicit FleetEvents(const Services& services);

  /// Call it after each commit of one of the tenant's sandboxes or sessions.
  void note_change(const std::string& tenant) const;

  Task<FleetEventPage> on_this_node(FleetEventFilter filter, std::uint64_t after) const;
  /// Waits until there are events, or the log has been read further.
  Task<FleetEventPage> await_on_this_node(FleetEventFilter filter, std::uint64_t after) const;
  /// Waits up to `timeout` for events. A node that does not answer is left out.
  Task<Pages> on_all_nodes(FleetEventFilter filter, FleetCursor cursor, Duration timeout) const;

 private:
  const Services& services_;
  mutable Semaphore reading_;  ///< Tenants take turns, and leave most of the pool to others.
};

}  // namespace airlock
