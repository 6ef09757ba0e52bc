#pragma once

#include <vector>

#include "guest/agent/event_loop.hpp"
#include "guest/agent/link.hpp"

namespace airlock::guest {

/// Answers Sync requests. The waiting is done by a thread that shares only two pipes with the loop.
/// Unlike a helper process, it cannot be killed and needs no free pid. Lives as long as the agent.
class DiskSync {
 public:
  DiskSync(EventLoop& loop, Link& link, Descriptor disk);
  void request(StreamId stream);
  void cancel(StreamId stream);
  void drop_streams();

 private:
  void begin_round();
  void end_round();

  Link& link_;
  Descriptor disk_;
  Pipe orders_ = open_pipe();
  Pipe outcomes_ = open_pipe();
  Watch watch_;
  bool syncing_ = false;
  std::vector<StreamId> this_round_;
  // A sync that is under way may have passed what was written just before these asked.
  std::vector<StreamId> next_round_;
};

}  // namespace airlock::guest
