#pragma once

#include <boost/asio/io_context.hpp>

namespace airlock {

/// An io_context whose unfinished coroutines can be unwound while what they refer to still exists.
class EventLoop : public boost::asio::io_context {
 public:
  /// A concurrency hint of 1 lets Asio skip locking for work that the I/O thread posts to itself.
  EventLoop() : io_context(1) {}

  void abandon_work() { shutdown(); }
};

}  // namespace airlock
