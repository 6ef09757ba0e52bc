#pragma once

#include "guest/protocol/framing.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// The host's end of a pipe. It holds at most one window of the guest's bytes.
class LinkPipe final : public GuestPipe {
 public:
  /// The pipe's stream on its link. Dropping it takes the pipe off the link.
  class Line {
   public:
    virtual ~Line() = default;
    virtual void send(protocol::FrameType type, std::string payload) = 0;
    /// Throws `link_lost` if the link is closed.
    virtual void require_open() const = 0;
    /// Waits until the link's send queue has room.
    virtual Task<void> room() = 0;
  };

  LinkPipe(const Executor& executor, std::unique_ptr<Line> line)
      : line_(std::move(line)), changed_(executor) {}
  LinkPipe(const LinkPipe&) = delete;
  LinkPipe& operator=(const LinkPipe&) = delete;
  ~LinkPipe() override;

  /// Throws protocol::Violation.
  void receive(const protocol::Frame& frame);
  void on_link_closed() { changed_.notify(); }

  Task<Json> opened() override;
  Task<Json> result() override;
  Task<std::string> read() override;
  Task<void> write(std::string bytes) override;
  Task<void> finish() override;

 private:
  void receive_data(std::string_view bytes);
  void receive_credit(std::uint64_t offset);
  Task<void> wait();

  std::unique_ptr<Line> line_;
  Condition changed_;
  std::optional<Json> notice_;
  std::optional<Result<Json>> result_;
  std::string unread_;
  bool at_end_ = false;
  bool was_read_to_end_ = false;
  bool is_finished_ = false;
  std::uint64_t taken_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t credited_ = 0;
};

}  // namespace airlock
