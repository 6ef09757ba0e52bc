#pragma once

#include "vmm-adapter/link/guest.hpp"

namespace airlock::bench {

/// `true`, `cat` or `yes`. It has no timeout, and any signal ends it.
struct InstantProcess {
  int pid = 0;
  bool prints_forever = false;
  std::uint64_t credited = 0;  ///< The output below this is gone.
  std::string echo;            ///< The input from `credited` on.
  std::optional<protocol::Exit> exit;

  [[nodiscard]] std::uint64_t input_length() const { return credited + echo.size(); }
};

using InstantMemory = std::map<std::string, InstantProcess>;

/// Stands for a VMM's process.
struct InstantVm {
  InstantMemory memory;
  Condition changed;
  bool alive = true;
  std::uint64_t link = 0;

  void cut_link() {
    ++link;
    changed.notify();
  }
};

/// Cuts any other link to `vm`.
std::shared_ptr<Guest> link_to(std::shared_ptr<InstantVm> vm);

}  // namespace airlock::bench
