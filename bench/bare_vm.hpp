#pragma once

#include "vmm-adapter/vmm.hpp"

namespace airlock::bench {

/// A VMM's process and its guest link, with no server around them.
class BareVm {
 public:
  /// Links the files of `image` into a new `folder`, and copies its disk.
  static void clone(const Path& image, const Path& folder);

  virtual ~BareVm() = default;

  /// Lets the guest run, opens its link, and runs /bin/true to its exit. `identity` is a UUID.
  Task<void> run_first_command(std::string identity);
  /// Runs a command to its exit, and returns how much it printed. Throws if it fails.
  Task<std::uint64_t> run(std::vector<std::string> argv);
  /// Lets the agent drop its record of the last command.
  Task<void> forget_command();
  /// Sends the guest random bytes, which it drops, or takes bytes that it makes up.
  Task<void> exercise_link(std::size_t mib_in, std::size_t mib_out);

  /// Pauses, and replaces the folder's memory image.
  virtual Task<void> save() = 0;
  virtual Task<void> resume() = 0;
  virtual Task<void> kill() = 0;
  [[nodiscard]] virtual std::vector<int> pids() const = 0;

 protected:
  virtual Task<std::shared_ptr<Guest>> connect(Identity identity) = 0;
  void close_link() { guest_.reset(); }

 private:
  std::shared_ptr<Guest> guest_;
  std::string last_command_;
};

/// Starts BareVms, paused.
class BareVmm {
 public:
  virtual ~BareVmm() = default;

  [[nodiscard]] virtual const Platform& platform() const = 0;
  virtual Task<std::shared_ptr<BareVm>> boot(Path folder) = 0;
  virtual Task<std::shared_ptr<BareVm>> restore(Path folder) = 0;
  /// Rewrites what BareVm::save() left, so that clones of it share memory.
  virtual Task<void> make_shareable(Path image) = 0;
};

}  // namespace airlock::bench
