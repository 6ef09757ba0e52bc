#pragma once

#include "vmm-adapter/jail/cgroups.hpp"
#include "vmm-adapter/jail/plan.hpp"
#include "vmm-adapter/jail/reaper_client.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

enum class MachineLifetime { with_server, beyond_server };

struct JailSettings {
  bool enabled = true;
  std::string cgroup_parent;  ///< Empty for the default.
};

/// A VMM process to start, and the files and devices that its jail lets it see.
struct JailedProcess {
  std::vector<std::string> argv;    ///< The first is the program's path.
  std::optional<MachineSize> size;  ///< Empty until Jail::hand_over() gives it a guest.
  MachineLifetime lifetime{};
  std::vector<int> descriptors;       ///< Become 1, 2, 3 and so on.
  std::vector<std::string> readable;  ///< In the folder, or absolute. Missing ones are left out.
  std::vector<std::string> writable;  ///< In the folder. The VMM's user becomes their owner.
  std::vector<std::string> devices;
  bool has_drafts = false;  ///< Gets jail::drafts_folder, if the jail has namespaces.
  bool has_private_memory = false;
  std::optional<Path> jailer;  ///< Requires Jail::suits_jailer().
};

/// Starts VMMs with as much isolation as the host and the server's privileges allow.
/// Calls may block, and any thread may make them.
class Jail {
 public:
  /// Probes which isolation measures work on this host, by starting trial jails.
  explicit Jail(const JailSettings& settings);

  [[nodiscard]] const Isolation& isolation() const { return isolation_; }
  /// One sentence for each measure that is missing.
  [[nodiscard]] const std::vector<std::string>& shortfalls() const { return shortfalls_; }
  [[nodiscard]] bool suits_jailer() const { return isolation_.own_user && isolation_.namespaces; }

  [[nodiscard]] bool has_tap() const { return has_tap_; }
  /// Why guests can have no network, if they cannot.
  [[nodiscard]] const std::optional<std::string>& why_no_network() const {
    return network_obstacle_;
  }

  /// Starts the VMM in a jail. The returned process execs the VMM, also under a jailer. If the jail
  /// cannot be entered, the process says why on its standard error and exits.
  [[nodiscard]] Process start(const Path& folder, const JailedProcess& jailed) const;

  /// Moves a spare's process, whose jailer has finished and which has never had a guest, to
  /// `folder`, with the files, size and lifetime of `jailed`. If this throws, the process still
  /// belongs to `spare`, and must be killed.
  void hand_over(const Path& spare, const Process& process, const Path& folder,
                 const JailedProcess& jailed) const;

  /// Removes the folder when the server ends, even by SIGKILL.
  void remove_with_server(const Path& folder) const;

  /// See Vmm::open_egress_sockets().
  [[nodiscard]] std::optional<EgressSockets> open_egress_sockets(const Path& folder) const;

  /// Removes the cgroup and the reaper's order of the folder's process, which must have ended.
  void release(const Path& folder) const;

 private:
  struct PendingHelper;

  [[nodiscard]] PendingHelper start_helper(ProcessSpec spec, const MachineSize& size) const;
  [[nodiscard]] int namespace_flags() const;
  [[nodiscard]] jail::Plan plan_for(const PendingHelper& helper) const;
  /// Starts a trial jail with the measures chosen so far. Returns why it failed, if it did.
  [[nodiscard]] std::optional<std::string> probe() const;
  bool choose_everything(const std::string& cgroup_parent);
  void choose_user_and_namespaces();
  void choose_network();
  void choose_cgroups(const std::string& parent);

  Descriptor helper_program_;
  std::unique_ptr<ReaperClient> reaper_;
  Isolation isolation_{.seccomp = true};
  std::optional<Cgroups> cgroups_;
  bool has_tap_ = false;
  bool has_redirect_ = false;
  std::optional<std::string> network_obstacle_ = "VMs have no network namespace";
  std::vector<std::string> shortfalls_;
};

}  // namespace airlock
