#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace airlock::guest {

/// Carries the link's bytes, for one host after another. No call blocks or fails: it moves 0 bytes
/// instead, and the transport wakes the event loop once another try is worthwhile.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual std::size_t receive(std::span<char> space) = 0;
  virtual std::size_t send(std::string_view bytes) = 0;
};

}  // namespace airlock::guest
