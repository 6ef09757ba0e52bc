#pragma once

#include <deque>

#include "guest/agent/event_loop.hpp"
#include "guest/agent/link.hpp"
#include "guest/protocol/record.hpp"

namespace airlock::guest {

/// Keeps the record's entries until the host has stored them, and tells it when to come.
class EntryQueue {
 public:
  explicit EntryQueue(Link& link);

  /// An entry that finds no room is counted as missing.
  void add(const protocol::RecordEntry& entry);
  void add_missing(std::uint64_t count);
  /// Has the host come in a while, for entries that are made only then.
  void expect_more();
  /// Lets the host know at once of what is there.
  void hurry() { due_ = at_once; }
  [[nodiscard]] std::uint64_t next_number() const { return first_ + entries_.size(); }
  void begin_incarnation();

  void await(StreamId stream, const protocol::AwaitRecord& request);
  void read(StreamId stream, std::uint64_t from);
  void cancel(StreamId stream);
  void drop_streams() { waiting_.reset(); }
  /// Returns when it must be called again at the latest.
  Clock::time_point advance();

 private:
  void push(const protocol::RecordEntry& entry);
  void push_gap();
  void drop_below(std::uint64_t number);

  Link& link_;
  std::size_t bytes_max_;
  std::deque<std::string> entries_;  ///< As JSON.
  std::size_t bytes_ = 0;
  std::uint64_t first_ = 0;
  std::uint64_t missing_ = 0;
  Clock::time_point due_ = never;
  std::optional<StreamId> waiting_;
};

}  // namespace airlock::guest
