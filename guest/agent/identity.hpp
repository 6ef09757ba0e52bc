#pragma once

#include <string>

#include "guest/agent/posix.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// The text of /etc/hosts, with the agent's line for `host_name` added or replaced.
std::string with_host_line(std::string hosts, const std::string& host_name);

/// What tells one clone of a snapshot from another: names, ids and the kernel's randomness.
class Identity {
 public:
  /// Does all the set-up that clones can share, so that it happens before the snapshot.
  Identity();
  void reseed(const std::string& entropy);
  /// Applies the hello's names and ids if its incarnation is new. Empty fields change nothing.
  void adopt(const protocol::Hello& hello);
  const std::string& incarnation() const { return incarnation_; }

 private:
  Descriptor random_;
  Descriptor boot_id_;
  std::string incarnation_;
  std::string machine_id_;
};

}  // namespace airlock::guest
