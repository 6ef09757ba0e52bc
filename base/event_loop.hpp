#pragma once

#include <boost/asio/io_context.hpp>

namespace airlock {

/// An io_context whose unfinished coroutines can be unwound while what they refer to still exists.
class EventLoop : public boost::asio::io_context {
 public:
  /// One thread runs it, which then takes no lock for what it posts to itself.
  EventLoop() : io_context(1) {}

  void abandon_work() { shutdown(); }
};

}  // namespace airlock
