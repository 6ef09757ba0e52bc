#pragma once

#include "guest/agent/event_loop.hpp"
#include "guest/agent/transport.hpp"

namespace airlock::guest {

/// The transport under QEMU.
class SerialPort final : public Transport {
 public:
  SerialPort(EventLoop& loop, std::string_view name);
  std::size_t receive(std::span<char> space) override;
  std::size_t send(std::string_view bytes) override;

 private:
  Descriptor port_;
  bool may_receive_ = true;
  Watch watch_;
};

}  // namespace airlock::guest
