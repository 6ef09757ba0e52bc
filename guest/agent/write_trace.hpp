#pragma once

#include <sys/types.h>

#include "guest/agent/bpf_object.hpp"
#include "guest/bpf/messages.h"

namespace airlock::guest {

/// Traces each request that changes a disk: writes, discards and write-zeroes. A BPF program on the
/// tracepoint `block_rq_complete` puts them into a ring, and wakes the loop only when that is a
/// quarter full. If the ring overflows, requests are lost silently.
class WriteTrace {
 public:
  WriteTrace(EventLoop& loop, dev_t disk, std::function<void(TracedWrite)> on_write);
  /// Reports all that the ring holds.
  void drain() { programs_.drain(); }

 private:
  BpfObject programs_;
};

}  // namespace airlock::guest
