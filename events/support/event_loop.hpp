#pragma once

#include <boost/asio/io_context.hpp>

namespace airlock {

/// An io_context whose unfinished coroutines can be unwound while what they refer to still exists.
class EventLoop : public boost::asio::io_context {
 public:
  void abandon_work() { shutdown(); }
};

}  // namespace airlock
