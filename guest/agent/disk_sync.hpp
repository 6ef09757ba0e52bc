#pragma once

#include <vector>

#include "guest/agent/link.hpp"
#include "guest/agent/worker.hpp"

namespace airlock::guest {

/// Answers Sync requests, with one sync for all that wait.
class DiskSync {
 public:
  DiskSync(EventLoop& loop, Link& link, const Descriptor& disk);
  void request(StreamId stream);
  void cancel(StreamId stream);
  void drop_streams();

 private:
  void begin_round();
  void end_round(int error);

  Link& link_;
  const Descriptor& disk_;
  Worker worker_;
  bool syncing_ = false;
  std::vector<StreamId> this_round_;
  // Requests that came during a sync, which may have missed their writes. They get the next.
  std::vector<StreamId> next_round_;
};

}  // namespace airlock::guest
