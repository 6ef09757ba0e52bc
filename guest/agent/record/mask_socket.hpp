#pragma once

#include <functional>
#include <string>

#include "guest/agent/event_loop.hpp"

namespace airlock::guest {

/// Where a program names variables that did not come with a command, as the code interpreter does
/// for each cell. A datagram is `NAME=VALUE`.
class MaskSocket {
 public:
  using Taker = std::function<void(const std::string& name, std::string_view value)>;

  MaskSocket(EventLoop& loop, Taker take);
  void drain();

 private:
  Taker take_;
  Descriptor socket_;
  Watch watch_;
};

}  // namespace airlock::guest
