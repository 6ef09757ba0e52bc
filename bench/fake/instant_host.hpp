#pragma once

#include <unordered_map>

#include "bench/fake/instant_guest.hpp"
#include "server/server.hpp"

namespace airlock::bench {

/// A VMM and templates that take no time. They live in memory, so they end with the server.
class InstantHost final : public Backend, public Vmm, public Templates {
 public:
  explicit InstantHost(Executor io);

  Vmm& vmm() override { return *this; }
  Templates& templates() override { return *this; }

  [[nodiscard]] const Platform& platform() const override { return platform_; }
  [[nodiscard]] const Isolation& isolation() const override { return isolation_; }
  Task<std::shared_ptr<Machine>> boot(Path folder, MachineSize size, BootPurpose purpose) override;
  Task<std::shared_ptr<Machine>> restore(Path folder) override;
  Task<std::shared_ptr<Machine>> adopt(Path folder) override;
  Task<std::optional<EgressSockets>> open_egress_sockets(Path /*folder*/) override {
    co_return std::nullopt;
  }
  Task<void> halt(Path folder) override;
  Task<void> clone(Path image, Path to) override;
  Task<void> share(Path image, Path to) override { return clone(std::move(image), std::move(to)); }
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
  [[nodiscard]] std::vector<Release> releases(const std::string& tenant) const override;

 private:
  struct Folder {
    std::optional<InstantMemory> image;
    std::shared_ptr<InstantVm> vm;
  };
  class InstantCapture;
  class InstantMachine;
  class InstantRollback;

  /// Null if there is none.
  std::shared_ptr<Folder> find(const Path& folder) const;
  std::shared_ptr<Folder> require(const Path& folder, bool with_image) const;
  std::shared_ptr<Machine> launch(std::shared_ptr<Folder> home, InstantMemory memory);

  Executor io_;
  Platform platform_{.vmm = "fake", .vmm_version = AIRLOCK_VERSION, .accel = "none"};
  Isolation isolation_;
  std::unordered_map<std::string, std::shared_ptr<Folder>> folders_;
};

}  // namespace airlock::bench
