#pragma once

#include <optional>
#include <string>

#include "guest/agent/event_loop.hpp"
#include "guest/agent/link.hpp"
#include "guest/agent/memory_budget.hpp"

namespace airlock::guest {

/// Feeds Input requests to a command's standard input, each byte once.
class CommandInput {
 public:
  CommandInput(EventLoop& loop, Link& link, MemoryBudget& budget,
               std::function<void(std::string_view)> on_delivery)
      : loop_(loop), link_(link), budget_(budget), on_delivery_(std::move(on_delivery)) {}
  CommandInput(const CommandInput&) = delete;
  CommandInput& operator=(const CommandInput&) = delete;
  ~CommandInput() { drop_stream(); }

  /// Makes the pipe, and returns the process's end. Until then, the input counts as closed.
  Descriptor open();
  void open_terminal(Descriptor terminal) { pipe_ = std::move(terminal); }
  std::uint64_t delivered() const { return delivered_; }
  void restart_count() { delivered_ = 0; }
  /// Writes `bytes` to the process, and answers on `stream` once all are written. Throws Refused.
  void accept(StreamId stream, const protocol::Input& input, std::string_view bytes);
  /// Closes the input, and refuses the request that is waiting, if any.
  void close();

  bool waits_on(StreamId stream) const { return waiting_ && waiting_->stream == stream; }
  /// Forgets the request that waits. The bytes that reached the pipe still count.
  void drop_stream();

 private:
  struct Waiting {
    StreamId stream;
    std::string bytes;
    std::size_t written;
    bool then_close;
  };
  void write_waiting();

  EventLoop& loop_;
  Link& link_;
  MemoryBudget& budget_;
  std::function<void(std::string_view)> on_delivery_;
  Descriptor pipe_;
  std::optional<Watch> watch_;
  std::optional<Waiting> waiting_;
  std::uint64_t delivered_ = 0;
};

}  // namespace airlock::guest
