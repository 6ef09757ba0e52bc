#pragma once

#include "events/support/clock.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// The part of a driver that only handles folders and processes, and is the same for every VMM.
class FolderVmm : public Vmm {
 public:
  Task<void> halt(Path folder) override;
  Task<void> clone(Path image, Path to) override;
  Task<void> share(Path image, Path to) override;
  Task<bool> has_image(Path folder) override;
  Task<void> discard_image(Path folder) override;
  Task<void> move(Path from, Path to) override;
  Task<void> remove(Path folder) override;
  Task<std::vector<std::string>> list(Path parent) override;

 protected:
  explicit FolderVmm(Runtime runtime) : runtime_(std::move(runtime)) {}
  [[nodiscard]] const Runtime& runtime() const { return runtime_; }

 private:
  Runtime runtime_;
};

}  // namespace airlock
