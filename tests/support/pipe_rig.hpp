#pragma once

#include <boost/asio/io_context.hpp>

#include "vmm-adapter/link/link_pipe.hpp"

namespace airlock::testing {

/// The host's end of a pipe, on a line that only notes what is sent. The test plays the guest.
class PipeRig {
 public:
  PipeRig() { pipe.emplace(io_.get_executor(), std::make_unique<NotingLine>(*this)); }

  /// Runs `task` as far as it gets. Its end, if it comes, is noted in `outcome`.
  void start(Task<void> task) {
    outcome = "waiting";
    spawn(io_.get_executor(), note_outcome(std::move(task)));
    settle();
  }

  /// Throws protocol::Violation.
  void receive(protocol::FrameType type, std::string payload) {
    pipe->receive({type, 1, std::move(payload)});
    settle();
  }

  void cut_link() {
    open_ = false;
    pipe->on_link_closed();
    settle();
  }

  Task<void> read_to_end() {
    for (std::string part; !(part = co_await pipe->read()).empty();) bytes_read += part;
  }

 private:
  class NotingLine final : public LinkPipe::Line {
   public:
    explicit NotingLine(PipeRig& rig) : rig_(rig) {}
    void send(protocol::FrameType type, std::string payload) override {
      if (type == protocol::FrameType::data) rig_.bytes_sent += payload.size();
      rig_.cancelled = rig_.cancelled || type == protocol::FrameType::cancel;
    }
    void require_open() const override {
      if (!rig_.open_) throw Failure(Errc::link_lost, "cut");
    }
    Task<void> room() override { co_return; }

   private:
    PipeRig& rig_;
  };

  Task<void> note_outcome(Task<void> task) {
    const std::optional<Error> error = co_await error_from(std::move(task));
    outcome = error ? name_of(error->code) : "done";
  }

  void settle() {
    io_.restart();
    io_.poll();
  }

  asio::io_context io_;
  bool open_ = true;

 public:
  std::string outcome;  ///< "waiting", "done", or the name of an error's code.
  std::string bytes_read;
  std::size_t bytes_sent = 0;
  bool cancelled = false;
  std::optional<LinkPipe> pipe;
};

}  // namespace airlock::testing
