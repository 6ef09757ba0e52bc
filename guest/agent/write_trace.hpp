#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>

#include "guest/agent/event_loop.hpp"

namespace airlock::guest {

/// Traces each request that changes a disk: writes, discards and write-zeroes. A BPF program on the
/// tracepoint `block_rq_complete` puts them into a ring, and wakes the loop only when that is a
/// quarter full. If the ring overflows, requests are lost silently. Lives as long as the agent.
class WriteTrace {
 public:
  struct Write {
    std::uint32_t sector;  ///< Enough for 2 TiB.
    std::uint32_t bytes;
  };

  WriteTrace(EventLoop& loop, dev_t disk, std::function<void(Write)> on_write);
  /// Reports all that the ring holds.
  void drain();

 private:
  std::function<void(Write)> on_write_;
  Descriptor ring_;
  std::uint64_t* consumed_;
  const std::uint64_t* produced_;
  Descriptor attachment_;
  Watch watch_;
};

}  // namespace airlock::guest
