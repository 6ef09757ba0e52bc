#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "guest/agent/memory_budget.hpp"
#include "guest/protocol/framing.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock::guest {

/// The output of one command that the host has not yet made durable, addressed by offset.
class OutputBuffer {
 public:
  /// What fits a data frame beside the channel's byte.
  static constexpr std::size_t piece_bytes_max = protocol::payload_bytes_max_to_host - 1;

  struct Piece {
    protocol::Channel channel;
    std::string_view bytes;
  };

  explicit OutputBuffer(MemoryBudget& budget) : budget_(budget) {}
  OutputBuffer(const OutputBuffer&) = delete;
  OutputBuffer& operator=(const OutputBuffer&) = delete;
  ~OutputBuffer() { budget_.used -= cost_; }

  std::uint64_t credited() const { return credited_; }
  std::uint64_t end() const { return end_; }

  /// How many bytes may be appended next; at 0 the writer has to wait. Never 0 once all output is
  /// credited, so a command that is being read makes progress however much the others hold.
  std::size_t room() const;
  /// Takes 1 to `piece_bytes_max` bytes, even if there is no room.
  void append(protocol::Channel channel, std::string_view bytes);
  /// Drops what lies below `offset`, which must not be past the end.
  void credit(std::uint64_t offset);
  /// What may be sent from `offset`, which must not be below the credit. Empty at the end of the
  /// output or of the window. Valid until the next change.
  Piece piece_at(std::uint64_t offset) const;

 private:
  struct Segment {
    std::uint64_t start;
    protocol::Channel channel;
    std::string bytes;
    // Includes the bookkeeping, which dominates if single bytes come on alternating channels.
    std::size_t cost() const { return sizeof(Segment) + bytes.capacity(); }
  };
  void set_cost(std::size_t cost);

  MemoryBudget& budget_;
  std::deque<Segment> segments_;
  std::uint64_t credited_ = 0;
  std::uint64_t end_ = 0;
  std::size_t cost_ = 0;
};

}  // namespace airlock::guest
