#pragma once

#include "events/idle_deadlines.hpp"
#include "events/sandbox_status.hpp"
#include "service/sandboxes/sandbox_requests.hpp"
#include "service/sandboxes/session_requests.hpp"
#include "service/sandboxes/snapshot_requests.hpp"

namespace airlock {

// Forward declarations: include the header of each service that you use.
class BackupRequests;
class DiskUseRequests;
class FileRequests;
class FleetEvents;
class FleetRequests;
class GuestRequests;
class HistoryRequests;
class NetworkRequests;
class NodeServices;
class PoolRequests;
class PortRequests;
class RecordRequests;
class RedactionRequests;
class SecretRequests;
class StepRequests;
class TemplateRequests;
class TenantRequests;
class TokenRequests;
class UsageRequests;
class VolumeRequests;
class WebhookRequests;
struct CoreSettings;
struct CoreSurroundings;

/// The facade: all that the APIs see of actors, log and VMs. For the I/O thread only.
///
/// To shut down: stop the I/O thread, call stop_actors(), let the other executors finish, destroy
/// the I/O thread's pending work, and then destroy this.
class Core {
 public:
  /// Opens the log and brings the projections up to date, which blocks.
  Core(const CoreSurroundings& surroundings, const CoreSettings& settings);
  ~Core();

  /// For a real host: sets aside the files that the log does not account for, and from then on
  /// holds tenants to their shares of the disk and the memory. Await it before recover().
  Task<void> take_over_host();

  /// Picks up every sandbox and command that the log shows alive. Await it before any request.
  Task<void> recover();

  /// Refuses new work from now on, and gives up the warm pools. With `suspend`, it also suspends
  /// every sandbox that has a VM; the next recover() wakes those that ran.
  Task<void> drain(bool suspend);

  /// Why a create cannot succeed at the moment, if it cannot.
  [[nodiscard]] std::optional<std::string> obstacle() const;
  /// While it is set, obstacle() reports that the log takes no writes.
  void set_log_full(bool is_full) { is_log_full_ = is_full; }
  [[nodiscard]] bool is_log_full() const { return is_log_full_; }

  [[nodiscard]] const SandboxRequests& sandboxes() const;
  [[nodiscard]] const SessionRequests& sessions() const;
  [[nodiscard]] const SnapshotRequests& snapshots() const;
  [[nodiscard]] BackupRequests& backups() const;
  [[nodiscard]] const DiskUseRequests& disk_use() const;
  [[nodiscard]] FileRequests& files() const;
  [[nodiscard]] GuestRequests& guests() const;
  [[nodiscard]] HistoryRequests& history() const;
  [[nodiscard]] NetworkRequests& network() const;
  [[nodiscard]] PoolRequests& pools() const;
  [[nodiscard]] PortRequests& ports() const;
  [[nodiscard]] RedactionRequests& redactions() const;
  [[nodiscard]] const SecretRequests& secrets() const;
  [[nodiscard]] const RecordRequests& record() const;
  [[nodiscard]] const StepRequests& steps() const;
  [[nodiscard]] TemplateRequests& templates() const;
  [[nodiscard]] TenantRequests& tenants() const;
  [[nodiscard]] const TokenRequests& tokens() const;
  [[nodiscard]] const FleetRequests& fleet() const;
  [[nodiscard]] const FleetEvents& events() const;
  [[nodiscard]] const UsageRequests& usage() const;
  [[nodiscard]] VolumeRequests& volumes() const;
  [[nodiscard]] const WebhookRequests& webhooks() const;
  [[nodiscard]] const Runtime& runtime() const;
  /// This node's name in its cluster, or `local` on a single host.
  [[nodiscard]] std::string node_name() const;

  [[nodiscard]] NodeServices& node_services() const;

  /// See ActorScheduling::stepped.
  bool step_actors();
  void stop_actors();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  bool is_log_full_ = false;
};

}  // namespace airlock
