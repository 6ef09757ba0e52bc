#pragma once

#include <optional>
#include <string>

#include "guest/agent/block_set.hpp"
#include "guest/agent/write_trace.hpp"

namespace airlock::guest {

/// Knows which blocks of the disk were written in the epochs that protocol::DiskWrites names.
/// It holds its trace against the kernel's counters, and gives up an epoch in which they differ.
class WriteTracker {
 public:
  /// If the kernel will not trace, this says so on the console, and no epoch is ever known.
  WriteTracker(EventLoop& loop, const Descriptor& disk);

  void begin_epoch(const protocol::DiskWrites& request);
  protocol::BlockRanges list(const protocol::DiskWrites& request);
  /// For blocks that the host changes.
  void count_as_written(const protocol::BlockRanges& blocks);

 private:
  struct Epoch {
    std::string name;
    BlockSet written;
    bool is_whole = false;
  };

  struct Counters {
    std::uint64_t sectors_written = 0;
    std::uint64_t sectors_discarded = 0;
    std::uint64_t requests_in_flight = 0;
    bool operator==(const Counters&) const = default;
  };

  bool knows(const std::string& epoch) const;
  void note(WriteTrace::Write write);
  Counters read_counters() const;
  /// Whether the trace has shown all since the last call that could tell.
  bool verify_trace();

  Epoch newest_;
  Epoch listed_;  ///< From the `since` of the request that began the newest, up to that request.
  Descriptor counters_;
  bool joins_discards_ = false;
  std::uint64_t sectors_traced_ = 0;  ///< Since `verified_`.
  Counters verified_;
  std::optional<WriteTrace> trace_;
};

}  // namespace airlock::guest
