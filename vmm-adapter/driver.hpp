#pragma once

#include "base/clock.hpp"
#include "storage/flat_file.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/jail/jail.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// For each disk of each VM. 0 is no limit.
struct DiskLimits {
  std::int64_t mib_per_second = 0;
  std::int64_t operations_per_second = 0;
};

/// What every driver starts its processes with.
struct DriverContext {
  Runtime runtime;
  std::shared_ptr<const Jail> jail;
  MachineLifetime lifetime{};
  DiskLimits disk_limits;
};

inline constexpr const char* guest_mac = "06:00:a9:fe:4d:02";

/// What a paused VMM has handed over.
struct MachineDump {
  File state;
  std::optional<storage::Changes> memory;  ///< Empty if all of it is part of the state.
};

/// The part of Machine that differs between VMMs. The calls that both have mean the same, but these
/// leave the folder's image alone.
class VmmProcess {
 public:
  virtual ~VmmProcess() = default;
  virtual Task<void> resume() = 0;
  virtual Task<void> pause() = 0;
  virtual Task<void> park() { return pause(); }
  virtual Task<std::shared_ptr<Guest>> connect(Identity identity) = 0;
  virtual Task<Reason> death() = 0;

  /// Copies at least the pages in which the paused guest's memory differs from `stored`. That
  /// `is_last` if it is what the last dump had, or else what the process started with.
  virtual Task<MachineDump> dump(const storage::PageTable& stored, bool is_last) = 0;
};

/// The part of Vmm that differs between VMMs.
class Driver {
 public:
  virtual ~Driver() = default;
  [[nodiscard]] virtual const Platform& platform() const = 0;
  /// The folder has its manifest, and no memory image.
  virtual Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) = 0;

  /// Throws `failed_precondition` if the folder's image is from another platform. It blocks.
  virtual void require_compatible(const Path& folder) const = 0;
  /// Whether restore() can lay pages over the flat memory, so that the file need not have them.
  [[nodiscard]] virtual bool overlays_memory() const { return false; }
  /// The folder's flat memory has all of `memory` but the pages in `overlay`.
  virtual Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                                    storage::PageRanges overlay) = 0;
};

/// What a guest's kernel is told under every VMM. Freezing a filesystem waits for three grace
/// periods of RCU, so those are expedited. What is left out only makes a boot slower.
inline constexpr const char* common_kernel_arguments =
    "console=ttyS0 quiet panic=-1 no_timer_check nowatchdog cryptomgr.notests "
    "init_on_alloc=0 audit=0 rcupdate.rcu_expedited=1 "
    "lsm=landlock,yama,apparmor,bpf "
    "initcall_blacklist=tracer_init_tracefs,trace_eval_init,jent_mod_init";

}  // namespace airlock
