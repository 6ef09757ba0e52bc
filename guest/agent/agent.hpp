#pragma once

#include "guest/agent/command_table.hpp"
#include "guest/agent/disk_sync.hpp"
#include "guest/agent/identity.hpp"
#include "guest/agent/pipes.hpp"
#include "guest/agent/port_dialer.hpp"

namespace airlock::guest {

/// Serves the host: hands each frame of the link to the part that answers it.
class Agent final : private Link::Listener {
 public:
  Agent(EventLoop& loop, Transport& transport, Descriptor disk);
  [[noreturn]] void serve();

 private:
  /// Does all that needs no waiting, and returns when to come back at the latest.
  Clock::time_point take_turn();
  void on_opening() override;
  void on_frame(const protocol::Frame& frame) override;
  void handle_request(StreamId stream, std::string_view payload);
  void open_tool(StreamId stream, const nlohmann::json& request);
  protocol::Welcome greet(const protocol::Hello& hello);

  EventLoop& loop_;
  Link link_;
  Identity identity_;
  Cgroups cgroups_;
  CommandTable commands_;
  Descriptor disk_;
  DiskSync disk_sync_;
  Pipes pipes_;
  PortDialer dialer_;
  bool pipes_go_first_ = false;
  bool greeted_ = false;
};

}  // namespace airlock::guest
