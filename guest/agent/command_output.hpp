#pragma once

#include <array>
#include <optional>

#include "guest/agent/event_loop.hpp"
#include "guest/agent/late_output.hpp"
#include "guest/agent/output_buffer.hpp"

namespace airlock::guest {

/// Moves a command's standard output and error from their pipes into its buffer.
class CommandOutput {
 public:
  CommandOutput(EventLoop& loop, OutputBuffer& buffer) : loop_(loop), buffer_(buffer) {}

  /// Makes the channel's pipe, and returns the end that the process writes to.
  Descriptor open(protocol::Channel channel);
  /// Reads from a terminal in place of both pipes. All of it counts as standard output.
  void open_terminal(Descriptor terminal);
  /// Call on every turn of the loop: reading pauses by itself when the buffer is full.
  void resume();
  /// Whether a process can still write to either pipe.
  bool is_open() const { return sources_[0].pipe.is_open() || sources_[1].pipe.is_open(); }

  struct PipeState {
    bool has_writers = false;
    bool has_bytes = false;
  };
  /// Polls the pipes, so it sees that their writers are gone before they have been read to the end.
  PipeState pipe_state() const;

  /// Moves what the pipes hold now into the buffer, even if that is full.
  void drain();
  /// Drains the pipes, and hands them to `late` for whatever follows. A terminal is closed instead,
  /// so that it hangs up.
  void finish(LateOutput& late, const LateOutput::Writer& writer);

 private:
  struct Source {
    protocol::Channel channel;
    Descriptor pipe;
    std::optional<Watch> watch;
  };
  void on_readable(Source& source);
  std::size_t read_from(Source& source, std::size_t bytes_max);

  EventLoop& loop_;
  OutputBuffer& buffer_;
  std::array<Source, 2> sources_{{{protocol::Channel::out}, {protocol::Channel::err}}};
  bool is_terminal_ = false;
  // The channels alternate, so that a flood on one cannot take all the room that credit frees.
  Source* last_read_ = &sources_[1];
};

}  // namespace airlock::guest
