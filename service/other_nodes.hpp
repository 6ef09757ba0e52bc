#pragma once

#include "projections/paging.hpp"
#include "service/caller.hpp"
#include "service/fleet/fleet_events.hpp"
#include "service/fleet/usage_requests.hpp"
#include "service/history/history_requests.hpp"
#include "service/history/redaction_requests.hpp"
#include "service/host/fleet_requests.hpp"

namespace airlock {

/// What the core asks of all nodes of a cluster. Answers cover this node too. A node that is needed
/// and does not answer makes a call throw `service_unavailable`, unless the answer can name it. For
/// the I/O thread only.
class OtherNodes {
 public:
  virtual ~OtherNodes() = default;

  virtual Task<Page<Sandbox>> sandboxes(std::string tenant, PageRequest page,
                                        SandboxFilter filter) = 0;
  /// Lists the tenant's snapshots, or only those that have been given `name`.
  virtual Task<Page<Snapshot>> snapshots(std::string tenant, std::optional<std::string> name,
                                         PageRequest page) = 0;
  /// The relayed lines of all of the tenant's sandboxes: see AuditAssembly. It fills in the
  /// request's `missing_nodes`.
  virtual Task<HistoryRequests::Pieces> relay_audit(replay::AuditRequest& request) = 0;
  /// Adds what the tenants use of the other nodes.
  virtual Task<void> add_usage(UsageByTenant& usage) = 0;

  /// These two leave this node out. fleet_events() also leaves out those that do not answer.
  virtual Task<std::vector<UsageReport>> usage_reports(UsageQuery query) = 0;
  virtual Task<FleetEvents::Pages> fleet_events(FleetEventFilter filter, FleetCursor cursor) = 0;

  /// snapshot() and remove_snapshot() go to the snapshot's node, which may be this one.
  virtual Task<Snapshot> snapshot(Caller caller, std::string id) = 0;
  virtual Task<void> remove_snapshot(Caller caller, Snapshot snapshot) = 0;

  /// Has the other nodes redact the sessions of a process, and adds them to `done`. It throws only
  /// once all that answer have done so.
  virtual Task<void> redact_copies(Caller caller, std::string process,
                                   std::vector<Redaction>& done) = 0;

  /// Whether a node may still run 0.1.0, which would go on obeying a rotated token.
  [[nodiscard]] virtual bool has_old_nodes() const = 0;

  /// The sandbox has been handed over, by etcd's `revision`, and is about to leave this node's log.
  /// Lists go on showing it as it is now, until its new owner has it.
  virtual void note_departure(const Sandbox& sandbox, std::int64_t revision) = 0;
};

}  // namespace airlock
