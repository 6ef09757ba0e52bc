#pragma once

#include "base/clock.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock::contract {

inline constexpr MachineSize guest_size{.vcpu = 1, .memory_mib = 256, .disk_mib = 1024};

/// What a running guest says about itself.
struct GuestView {
  std::string host_name;
  std::string last_writer;  ///< The last printer that started on its disk. Empty if none has.
  Duration clock_error{};
};

enum class ImageFlaw { damaged, from_another_platform };

/// A Vmm under test, with the ways to drive and watch it that differ between real and fake.
class Rig {
 public:
  virtual ~Rig() = default;

  virtual Vmm& vmm() = 0;
  virtual Clock& clock() = 0;

  /// Runs the I/O thread until `task` ends, and throws what it throws. Throws too if it hangs.
  virtual void run(Task<void> task) = 0;

  template <class T>
  T run(Task<T> task) {
    std::optional<T> value;
    const auto keep_value = [&]() -> Task<void> { value = co_await std::move(task); };
    run(keep_value());
    return std::move(*value);
  }

  /// An image of `guest_size`, which tests only clone.
  virtual Path base_image() = 0;
  /// Where tests make their folders.
  virtual Path yard() = 0;

  /// A process that writes its name to the disk, and then slowly prints simulation::printed_by().
  virtual protocol::Run printer(const std::string& name) = 0;
  virtual GuestView look_inside(Guest& guest, const Path& folder) = 0;

  /// These two go behind the Vmm's back. The second needs a guest that boots or has a printer.
  virtual bool has_process(const Path& folder) = 0;
  virtual bool is_executing(const Path& folder) = 0;

  virtual void spoil_image(const Path& folder, ImageFlaw flaw) = 0;
};

std::unique_ptr<Rig> make_fake_rig();
std::unique_ptr<Rig> make_real_rig(const std::string& vmm, const std::string& accel,
                                   double time_scale);

}  // namespace airlock::contract
