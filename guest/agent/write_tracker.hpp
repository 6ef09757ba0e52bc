#pragma once

#include <optional>
#include <string>

#include "guest/agent/block_set.hpp"
#include "guest/agent/write_trace.hpp"

namespace airlock::guest {

/// Tracks which blocks of the disk were written in the epochs that protocol::DiskWrites names. It
/// checks its trace against the kernel's counters, and reports an epoch as unknown if they differ.
class WriteTracker {
 public:
  /// If the kernel will not trace, this says so on the console, and no epoch is ever known.
  WriteTracker(EventLoop& loop, const Descriptor& disk);

  void begin_epoch(const protocol::DiskWrites& request);
  protocol::BlockRanges list(const protocol::DiskWrites& request);
  /// Counts blocks as written that the host may change itself, such as free ones that it zeroes.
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
  void note(TracedWrite write);
  Counters read_counters() const;
  /// Whether the trace has seen every write since the counters were last verified.
  bool verify_trace();

  Epoch newest_;
  Epoch listed_;  ///< The writes from the last request's `since` up to that request.
  Descriptor counters_;
  bool joins_discards_ = false;
  std::uint64_t sectors_traced_ = 0;  ///< Since `verified_`.
  Counters verified_;
  std::optional<WriteTrace> trace_;
};

}  // namespace airlock::guest
