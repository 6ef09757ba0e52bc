#pragma once

#include "events/log/data_directory.hpp"
#include "images/templates.hpp"
#include "tests/simulation/fake_guest.hpp"

namespace airlock::simulation {

struct MemoryImage {
  GuestMemory memory;
  std::uint64_t disk_generation = 0;
  bool usable = true;  ///< Otherwise it is damaged, or from another platform.
};

/// One that is half made or half removed lacks its disk.
struct Folder {
  std::shared_ptr<Disk> disk;
  std::optional<MemoryImage> image;
  std::shared_ptr<Vm> vm;
  bool was_downloaded = false;
};

/// Folders, VMs and a template, all in memory. Each call takes the steps that the real one does,
/// and each step can be slow, or fail before or after it takes effect.
class FakeHost final : public Vmm, public Templates {
 public:
  FakeHost(Site& site, const DataDirectory& data, GuestHistory& shared_history);

  [[nodiscard]] const Platform& platform() const override { return platform_; }
  [[nodiscard]] const Isolation& isolation() const override { return isolation_; }
  Task<std::shared_ptr<Machine>> boot(Path folder, MachineSize size, BootPurpose purpose) override;
  Task<std::shared_ptr<Machine>> restore(Path folder) override;
  Task<std::shared_ptr<Machine>> adopt(Path folder) override;
  Task<std::optional<EgressSockets>> open_egress_sockets(Path /*folder*/) override {
    co_return std::nullopt;
  }
  Task<void> halt(Path folder) override;
  Task<void> clone(Path image, Path to) override { return copy(image, to, false); }
  Task<void> share(Path image, Path to) override { return copy(image, to, true); }
  Task<std::unique_ptr<Capture>> capture(Path folder, CapturePurpose purpose) override;
  Task<std::unique_ptr<Rollback>> prepare_rollback(Path image, Path folder, Path draft,
                                                   bool must_wake) override;
  Task<bool> has_image(Path folder) override;
  Task<void> discard_image(Path folder) override;
  Task<void> move(Path from, Path to) override;
  Task<void> remove(Path folder) override;
  Task<std::vector<std::string>> list(Path parent) override;

  Task<Release> resolve(TemplateReference reference) override;
  Task<Path> base_image(Release release, MachineSize size) override;
  [[nodiscard]] std::vector<Release> releases(const std::string& /*tenant*/) const override {
    return {};
  }

  /// Ends the folder's VM, if it has one, behind the server's back.
  void kill(const Path& folder);
  void kill_all();

  /// Empty if there is none.
  [[nodiscard]] Folder look_at(const Path& folder) const;

  std::map<Path, Folder> folders;
  GuestHistory& history;
  std::function<void()> on_launch;

 private:
  class FakeCapture;
  class FakeMachine;
  class FakeRollback;

  Task<void> step(std::string_view name, Path folder, std::function<void()> effect);
  Task<void> copy(Path image, Path to, bool shares_disk);
  Task<std::shared_ptr<Machine>> launch(Path folder, bool from_image);
  Folder& whole(const Path& folder, bool with_image);
  void end_vm(const Path& folder);

  Site& site_;
  World& world_;
  DataDirectory data_;
  Platform platform_;
  Isolation isolation_;
};

}  // namespace airlock::simulation
