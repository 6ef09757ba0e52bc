#pragma once

#include "guest/agent/account.hpp"
#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// A pseudo-terminal. It hangs up once this and every copy of its outer end are gone.
class Terminal {
 public:
  Terminal(const Account& owner, int columns, int rows);

  /// What the process reads and writes. It stays open here too, so that the outer end never
  /// reports an end that a later open of /dev/tty would undo.
  const Descriptor& inner_end() const { return inner_; }
  /// A new descriptor each time, which does not block.
  Descriptor outer_end() const;

  /// The kernel tells the foreground processes. Throws Refused.
  void resize(int columns, int rows);

 private:
  Descriptor outer_;
  Descriptor inner_;
};

}  // namespace airlock::guest
