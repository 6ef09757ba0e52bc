#include "bench/jailed_vmm.hpp"

#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock::bench {
namespace {

class JailedVm final : public BareVm {
 public:
  JailedVm(Vmm& vmm, Path folder, std::shared_ptr<Machine> machine)
      : vmm_(vmm), folder_(std::move(folder)), machine_(std::move(machine)) {}

  Task<void> save() override {
    co_await machine_->pause();
    co_await machine_->save();
  }
  Task<void> resume() override { return machine_->resume(); }
  Task<void> kill() override { return vmm_.halt(folder_); }

  [[nodiscard]] std::vector<int> pids() const override {
    const std::optional<Process> process = Process::find(folder_ / machine_file::process_record);
    if (!process) throw Failure(Errc::operation_failed, "a VMM has ended");
    return {process->pid()};
  }

 private:
  Task<std::shared_ptr<Guest>> connect(Identity identity) override {
    return machine_->connect(std::move(identity));
  }

  Vmm& vmm_;
  Path folder_;
  std::shared_ptr<Machine> machine_;
};

class JailedVmm final : public BareVmm {
 public:
  explicit JailedVmm(std::unique_ptr<Vmm> vmm) : vmm_(std::move(vmm)) {}

  [[nodiscard]] const Platform& platform() const override { return vmm_->platform(); }

  Task<std::shared_ptr<BareVm>> boot(Path folder) override {
    std::shared_ptr<Machine> machine =
        co_await vmm_->boot(folder, read_manifest(folder).size, BootPurpose::sandbox);
    co_return std::make_shared<JailedVm>(*vmm_, std::move(folder), std::move(machine));
  }

  Task<std::shared_ptr<BareVm>> restore(Path folder) override {
    std::shared_ptr<Machine> machine = co_await vmm_->restore(folder);
    co_return std::make_shared<JailedVm>(*vmm_, std::move(folder), std::move(machine));
  }

  Task<void> make_shareable(Path /*image*/) override { co_return; }

 private:
  std::unique_ptr<Vmm> vmm_;
};

}  // namespace

std::unique_ptr<BareVmm> make_jailed_vmm(std::unique_ptr<Vmm> vmm) {
  return std::make_unique<JailedVmm>(std::move(vmm));
}

}  // namespace airlock::bench
