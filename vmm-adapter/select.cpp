#include "vmm-adapter/select.hpp"

#include <fmt/format.h>

#include "vmm-adapter/firecracker/firecracker_driver.hpp"
#include "vmm-adapter/folder_vmm.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/qemu/qemu_driver.hpp"

namespace airlock {
namespace {

using Install = std::variant<FirecrackerInstall, QemuInstall>;

Failure isolation_unavailable(const std::string& need) {
  return {Errc::failed_precondition,
          "--require-isolation needs " + need,
          {{"reason", "isolation_unavailable"}}};
}

bool chooses_kvm(const VmmSettings& settings) {
  const std::optional<std::string> obstacle =
      settings.accel == "tcg" ? "--accel is tcg" : kvm_obstacle();
  if (!obstacle) return true;
  const auto refuse = [&](const char* finding) {
    throw Failure(Errc::failed_precondition, finding + *obstacle);
  };
  if (settings.requires_isolation) throw isolation_unavailable("KVM, but " + *obstacle);
  if (settings.vmm == "firecracker") refuse("Firecracker needs KVM, but ");
  if (settings.accel == "kvm") refuse("KVM cannot be used: ");
  return false;
}

Install choose_install(const VmmSettings& settings, const Jail& jail) {
  const bool kvm = chooses_kvm(settings);
  // Firecracker's guests always have a network device, and it can only back that with a tap.
  if (settings.vmm == "firecracker" && !jail.has_tap()) {
    throw Failure(Errc::failed_precondition,
                  "Firecracker needs a tap device: " + jail.why_no_network().value());
  }
  if (kvm && settings.vmm != "qemu" && jail.has_tap()) {
    if (auto firecracker = find_firecracker(jail.suits_jailer())) return *firecracker;
  }
  if (settings.vmm != "firecracker") return find_qemu(kvm);
  throw Failure(Errc::failed_precondition,
                "firecracker is not on PATH; scripts/install-firecracker installs it");
}

std::unique_ptr<Driver> driver_for(const DriverContext& context, const Install& install,
                                   const VmmSettings& settings) {
  if (const auto* qemu = std::get_if<QemuInstall>(&install)) {
    return std::make_unique<QemuDriver>(context, *qemu);
  }
  return std::make_unique<FirecrackerDriver>(context, std::get<FirecrackerInstall>(install),
                                             settings.jails_folder, settings.spare_jails);
}

}  // namespace

Jail choose_jail(const VmmSettings& settings) {
  Jail jail({.enabled = settings.jail != "off", .cgroup_parent = settings.cgroup_parent});
  if (!settings.requires_isolation || jail.shortfalls().empty()) return jail;
  throw isolation_unavailable(fmt::format("the full jail: {}", fmt::join(jail.shortfalls(), "; ")));
}

Platform choose_platform(const VmmSettings& settings, const Jail& jail) {
  return std::visit([](const auto& install) { return install.platform; },
                    choose_install(settings, jail));
}

std::unique_ptr<Vmm> make_vmm(const Runtime& runtime, const VmmSettings& settings) {
  const DriverContext context{runtime, std::make_shared<Jail>(choose_jail(settings)),
                              settings.lifetime, settings.disk_limits};
  if (!settings.jails_folder.empty()) clear_spare_jails(*context.jail, settings.jails_folder);
  std::vector<std::unique_ptr<Driver>> drivers;
  drivers.push_back(driver_for(context, choose_install(settings, *context.jail), settings));

  // Adds the other VMM's driver too, so that sandboxes suspended under it can still wake.
  if (const Platform& chosen = drivers.front()->platform(); chosen.accel == "kvm") {
    VmmSettings other = settings;
    other.vmm = chosen.vmm == "qemu" ? "firecracker" : "qemu";
    other.spare_jails = 0;
    auto install = attempt([&] { return choose_install(other, *context.jail); });
    if (install.error() == nullptr) {
      drivers.push_back(driver_for(context, install.value(), other));
    }
  }
  return std::make_unique<FolderVmm>(context, std::move(drivers));
}

}  // namespace airlock
