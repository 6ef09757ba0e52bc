#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"
#include "vmm-adapter/firecracker/console_tail.hpp"
#include "vmm-adapter/firecracker/snapshot_drafts.hpp"
#include "vmm-adapter/link/guest_link.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {

struct PendingStart;

/// One Firecracker process, driven over its API.
class FirecrackerMachine final : public VmmProcess {
 public:
  /// Takes over a running process, such as one that an earlier server started.
  static Task<std::shared_ptr<VmmProcess>> adopt(Runtime runtime, Path folder, Process process);

  FirecrackerMachine(Runtime runtime, Path folder, Process process, Descriptor console);

  /// Waits for the new process's API, and sends `requests`. Holds `start` until the agent answers.
  Task<void> prepare(std::vector<FirecrackerRequest> requests, std::shared_ptr<PendingStart> start);

  Task<void> resume() override;
  Task<void> pause() override;
  Task<std::shared_ptr<Guest>> connect(Identity identity) override;
  Task<MachineDump> dump(const storage::PageTable& stored, bool is_last) override;
  Task<Reason> death() override;

 private:
  Task<FirecrackerAnswer> ask(FirecrackerRequest request);
  Task<Json> ask_or_throw(FirecrackerRequest request);
  Task<std::string> state();
  Task<UnixSocket> dial_agent();
  Task<MachineDump> snapshot_into(firecracker::Drafts drafts);
  Task<Reason> reason_for(std::optional<int> status);

  Runtime runtime_;
  Path folder_;
  Process process_;
  ConsoleTail console_;
  std::shared_ptr<PendingStart> start_;
  MachineLink link_;
  std::optional<int> exit_status_;
  bool vsock_reset_pending_ = false;
};

}  // namespace airlock
