#pragma once

#include "guest/agent/pipes.hpp"
#include "guest/protocol/interaction.hpp"

namespace airlock::guest {

/// Connects to the guest's own TCP ports, at whichever of its addresses they listen, and makes a
/// pipe of each connection.
class PortDialer {
 public:
  PortDialer(EventLoop& loop, Link& link, Pipes& pipes) : loop_(loop), link_(link), pipes_(pipes) {}

  /// Connects, and makes `stream` a pipe or refuses it later. Throws Refused if too many wait.
  void dial(StreamId stream, const protocol::Connect& request);
  void cancel(StreamId stream) { attempts_.erase(stream); }
  void drop_streams() { attempts_.clear(); }

  /// For the next few seconds, a port that is closed is tried again, since it may be about to open.
  void expect_listeners();
  /// Call on every turn of the loop. Returns when it must be called again at the latest.
  Clock::time_point advance();

 private:
  struct Attempt {
    protocol::Connect request;
    std::size_t addresses_tried = 0;
    Clock::time_point retry_at = never;
    Descriptor socket;
    std::optional<Watch> watch;
  };

  /// Carries the attempt on until it has to wait, has connected, or has no address left.
  void proceed(StreamId stream);
  /// Returns whether it has to wait. Throws why it cannot connect.
  bool try_addresses(StreamId stream, Attempt& attempt);

  EventLoop& loop_;
  Link& link_;
  Pipes& pipes_;
  std::map<StreamId, Attempt> attempts_;
  Clock::time_point retry_until_;
};

}  // namespace airlock::guest
