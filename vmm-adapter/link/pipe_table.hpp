#pragma once

#include "vmm-adapter/link/link_pipe.hpp"
#include "vmm-adapter/link/link_socket.hpp"

namespace airlock {

/// Those pipes of one link that live on one thread. Only that may call it, but for make().
class PipeTable : public std::enable_shared_from_this<PipeTable> {
 public:
  PipeTable(Executor thread, std::shared_ptr<LinkSocket> socket)
      : thread_(std::move(thread)), socket_(std::move(socket)), changed_(thread_) {}

  [[nodiscard]] const Executor& thread() const { return thread_; }

  /// A pipe for the stream `number`, which is yet to be opened.
  std::unique_ptr<LinkPipe> make(std::uint32_t number);
  /// Sends the pipe's request. It stays in the table until it is dropped.
  void open(LinkPipe& pipe, const protocol::Frame& request);

  /// Returns whether the frame was for one of these pipes. Throws protocol::Violation.
  bool deliver(const protocol::Frame& frame);
  void on_link_changed();

 private:
  class Line;

  Executor thread_;
  std::shared_ptr<LinkSocket> socket_;
  Condition changed_;
  std::map<std::uint32_t, LinkPipe*> pipes_;
};

}  // namespace airlock
