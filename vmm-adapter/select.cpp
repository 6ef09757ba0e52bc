#include "vmm-adapter/select.hpp"

#include "vmm-adapter/host.hpp"
#include "vmm-adapter/qemu/qemu_vmm.hpp"

namespace airlock {

VmmChoice choose_vmm(const std::string& vmm, const std::string& accel) {
  if (vmm != "auto" && vmm != "qemu") {
    throw Failure(Errc::invalid_request, "there is no VMM called '" + vmm + "'; use qemu");
  }
  if (accel == "tcg") return find_qemu(false);
  const std::optional<std::string> obstacle = kvm_obstacle();
  if (obstacle && accel == "kvm") {
    throw Failure(Errc::failed_precondition, "KVM cannot be used: " + *obstacle);
  }
  return find_qemu(!obstacle);
}

std::unique_ptr<Vmm> make_vmm(const Runtime& runtime, const VmmChoice& choice,
                              MachineLifetime lifetime) {
  return std::make_unique<QemuVmm>(runtime, choice, lifetime);
}

}  // namespace airlock
