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
  /// Does all that can be done before the snapshot.
  Identity();
  void reseed(const std::string& entropy);
  /// Writes files if the incarnation is new. Fields that are empty change nothing.
  void adopt(const protocol::Hello& hello);
  const std::string& incarnation() const { return incarnation_; }

 private:
  Descriptor random_;
  Descriptor boot_id_;
  std::string incarnation_;
};

}  // namespace airlock::guest
