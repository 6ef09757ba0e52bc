#pragma once

#include <map>
#include <optional>

#include "guest/agent/event_loop.hpp"

namespace airlock::guest {

/// Discards what descendants write after their command has ended, so they neither block nor die.
class OutputDrain {
 public:
  explicit OutputDrain(EventLoop& loop);
  /// Keeps the reading end of a pipe until its last writer has gone.
  void adopt(Descriptor pipe);

 private:
  struct Source {
    Descriptor pipe;
    std::optional<Watch> watch;
  };
  void discard_from(int pipe);

  EventLoop& loop_;
  Descriptor sink_;
  std::map<int, Source> sources_;
};

}  // namespace airlock::guest
