#pragma once

#include "base/clock.hpp"
#include "storage/flat_file.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/jail/jail.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// Rate limits for each disk of each VM. 0 means no limit.
struct DiskLimits {
  std::int64_t mib_per_second = 0;
  std::int64_t operations_per_second = 0;
};

/// The dependencies and settings that every Driver starts its VMM processes with.
struct DriverContext {
  Runtime runtime;
  std::shared_ptr<const Jail> jail;
  MachineLifetime lifetime{};
  DiskLimits disk_limits;
};

inline constexpr const char* guest_mac = "06:00:a9:fe:4d:02";

/// The device state and the memory pages copied from a paused VMM.
struct MachineDump {
  File state;
  std::optional<storage::Changes> memory;  ///< Unset if the RAM is part of `state`.
};

/// The part of Machine (vmm.hpp) that differs between VMMs. Methods of the same name mean the same
/// as there, except that these never touch the folder's memory image.
class VmmProcess {
 public:
  virtual ~VmmProcess() = default;
  virtual Task<void> resume() = 0;
  virtual Task<void> pause() = 0;
  virtual Task<void> park() { return pause(); }
  virtual Task<std::shared_ptr<Guest>> connect(Identity identity) = 0;
  virtual Task<Reason> death() = 0;

  /// Copies the paused guest's state, and at least the memory pages that differ from `stored`.
  /// `is_last` says that `stored` is the previous dump or the start, so dirty pages suffice.
  virtual Task<MachineDump> dump(const storage::PageTable& stored, bool is_last) = 0;
};

/// Starts the processes of one VMM, QEMU or Firecracker: the part of Vmm that differs by VMM.
class Driver {
 public:
  virtual ~Driver() = default;
  [[nodiscard]] virtual const Platform& platform() const = 0;
  /// Starts a paused process to boot the guest. The folder must have a manifest and no image.
  virtual Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) = 0;

  /// Throws `failed_precondition` if the folder's image is from another platform. It blocks.
  virtual void require_compatible(const Path& folder) const = 0;
  /// Whether restore() can lay pages over the flat memory, so that the file need not have them.
  [[nodiscard]] virtual bool overlays_memory() const { return false; }
  /// Starts a paused process from the image. The flat memory must match `memory` but for `overlay`.
  virtual Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                                    storage::PageRanges overlay) = 0;
};

/// The guest kernel's arguments under every VMM. Freezing a filesystem waits for three RCU grace
/// periods, so those are expedited. The features that are turned off only slow a boot down.
inline constexpr const char* common_kernel_arguments =
    "console=ttyS0 quiet panic=-1 no_timer_check nowatchdog cryptomgr.notests "
    "init_on_alloc=0 audit=0 rcupdate.rcu_expedited=1 "
    "lsm=landlock,yama,apparmor,bpf "
    "initcall_blacklist=tracer_init_tracefs,trace_eval_init,jent_mod_init";

}  // namespace airlock
