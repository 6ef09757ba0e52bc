#pragma once

#include "events/support/clock.hpp"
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

/// The part of Vmm that differs between VMMs.
class Driver {
 public:
  virtual ~Driver() = default;
  [[nodiscard]] virtual const Platform& platform() const = 0;
  /// The folder has its manifest, and no memory image.
  virtual Task<std::shared_ptr<Machine>> boot(Path folder, BootPurpose purpose) = 0;
  virtual Task<std::shared_ptr<Machine>> restore(Path folder) = 0;
  virtual Task<void> make_shareable(Path image) = 0;
};

/// What a guest's kernel is told under every VMM.
inline constexpr const char* common_kernel_arguments =
    "console=ttyS0 quiet panic=-1 no_timer_check nowatchdog cryptomgr.notests "
    "transparent_hugepage=never init_on_alloc=0 audit=0 initcall_blacklist=tracer_init_tracefs";

}  // namespace airlock
