#pragma once

#include "guest/agent/command_table.hpp"
#include "guest/agent/disk_sync.hpp"
#include "guest/agent/freezer.hpp"
#include "guest/agent/identity.hpp"
#include "guest/agent/pipes.hpp"
#include "guest/agent/port_dialer.hpp"
#include "guest/agent/systemd.hpp"
#include "guest/protocol/steps.hpp"

namespace airlock::guest {

/// The guest's init: hands each frame from the host's link to the part that answers it.
class Agent final : private Link::Listener {
 public:
  Agent(EventLoop& loop, Transport& transport, Descriptor disk, Systemd& systemd);
  [[noreturn]] void serve();

 private:
  /// One iteration of the loop: does all that needs no waiting, and returns the next deadline.
  [[gnu::noinline]] Clock::time_point run_once();
  void on_opening() override;
  void on_frame(const protocol::Frame& frame) override;
  void handle_request(const protocol::Frame& frame);
  bool must_wait(std::string_view op) const;
  void postpone(const protocol::Frame& frame);
  void resume_postponed();
  /// Carries out a request whose answer says nothing more.
  void obey(const std::string& op, const nlohmann::json& request);
  void open_tool(StreamId stream, const nlohmann::json& request);
  void read_record(StreamId stream, const protocol::ReadRecord& request);
  void mark_step(StreamId stream, const protocol::MarkStep& request);
  void handle_hello(const protocol::Frame& frame, const protocol::Hello& hello);

  EventLoop& loop_;
  Systemd& systemd_;
  Link link_;
  Identity identity_;
  Cgroups cgroups_;
  Descriptor disk_;
  Recorder recorder_;
  CommandTable commands_;
  DiskSync disk_sync_;
  Freezer freezer_;
  Pipes pipes_;
  PortDialer dialer_;
  /// The first frame that has to wait for a thaw, and those that must not overtake it.
  std::vector<protocol::Frame> postponed_;
  std::size_t postponed_bytes_ = 0;
  bool pipes_go_first_ = false;
  bool greeted_ = false;
  bool has_read_variables_ = false;  ///< If set, serve() wipes the stack.
  std::string server_;
  protocol::StepMark mark_;
};

}  // namespace airlock::guest
