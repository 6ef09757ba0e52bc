#pragma once

#include "guest/agent/account.hpp"
#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// A pseudo-terminal. It hangs up once this and every copy of its outer end are gone.
class Terminal {
 public:
  Terminal(const Account& owner, int columns, int rows);

  /// The end that the process reads and writes. It stays open here too, so that the outer end never
  /// reports an end of file that a later open of /dev/tty would undo.
  const Descriptor& inner_end() const { return inner_; }
  /// Returns a new, non-blocking descriptor of the agent's end.
  Descriptor outer_end() const;

  /// Sets the size, which signals the foreground processes. Throws Refused if it is out of range.
  void resize(int columns, int rows);

 private:
  Descriptor outer_;
  Descriptor inner_;
};

}  // namespace airlock::guest
