#pragma once

#include <optional>

#include "guest/agent/event_loop.hpp"
#include "guest/agent/transport.hpp"

namespace airlock::guest {

/// The transport under Firecracker. Each connection from the host replaces the one before.
class VsockPort final : public Transport {
 public:
  VsockPort(EventLoop& loop, unsigned port);
  std::size_t receive(std::span<char> space) override;
  std::size_t send(std::string_view bytes) override;

 private:
  void accept_host();

  EventLoop& loop_;
  Descriptor listener_;
  Watch arrivals_;
  Descriptor connection_;
  std::optional<Watch> traffic_;
};

}  // namespace airlock::guest
