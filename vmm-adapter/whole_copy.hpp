#pragma once

#include "events/support/clock.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// A capture that is a copy of a whole folder.
class WholeCopy final : public Capture {
 public:
  static Task<std::unique_ptr<Capture>> of(Runtime runtime, Path folder) {
    co_await blocking(runtime.bulk, [&] {
      remove_all(folder / "copy");
      clone_machine_folder(folder, folder / "copy", copy_sparse_file);
    });
    co_return std::make_unique<WholeCopy>(runtime, folder / "copy");
  }

  WholeCopy(Runtime runtime, Path copy) : runtime_(std::move(runtime)), copy_(std::move(copy)) {}

  Task<StoredBytes> store(Path image) override {
    co_await blocking(runtime_.bulk, [&] { move_path(copy_, image); });
    co_return StoredBytes{};
  }

 private:
  Runtime runtime_;
  Path copy_;
};

}  // namespace airlock
