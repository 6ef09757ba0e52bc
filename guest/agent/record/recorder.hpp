#pragma once

#include <sha2.h>

#include <map>
#include <unordered_map>

#include "guest/agent/bpf_object.hpp"
#include "guest/agent/record/entry_queue.hpp"
#include "guest/agent/record/mask.hpp"
#include "guest/agent/record/mask_socket.hpp"
#include "guest/bpf/messages.h"

namespace airlock::guest {

/// Turns what the kernel reports of processes, and what the host sends them, into the record.
class Recorder {
 public:
  using SourceId = std::uint32_t;

  Recorder(EventLoop& loop, Link& link, const Descriptor& disk);

  EntryQueue& queue() { return queue_; }
  /// Throws if the kernel will not have it.
  void turn(bool on);

  /// Each says whose the next process is that the agent makes.
  SourceId expect_command(const protocol::Run& run);
  void expect_tool(bool is_recorded);
  void expect_service();

  void note_input(SourceId command, std::string_view bytes);
  /// The command's descendants may live on, and stay in the record under its name.
  void note_end(SourceId command);

  /// Brings the queue up to date.
  void gather();
  void begin_incarnation();
  /// How many paths have been made, changed or removed since the last reset.
  std::uint64_t count_paths(bool resets);
  /// Call on every turn of the loop. Returns when it must be called again at the latest.
  Clock::time_point advance();

 private:
  struct Source {
    std::string process;
    Mask::ShortValues short_values;
    bool records_input = false;
    bool has_ended = false;
    std::optional<SHA2_CTX> input_hash;
    std::uint64_t unreported_input_bytes = 0;
    std::string unreported_input;
  };

  /// Turns the record on, or else gives `source` a gap that says why not.
  bool turn_on_for(const std::string& source);
  void hide_for_guest(const std::string& name, std::string_view value);
  void take(std::string_view message);
  [[nodiscard]] bool is_news(const TracedEntry& traced, const protocol::RecordEntry& entry);
  void count_path(const std::string& path, TracedKind kind);
  void report_input(Source& source, bool is_last);
  void settle_ended();
  void drain();
  void forget_unless_alive(SourceId id);
  const std::string& name_of_user(std::uint32_t user);

  EventLoop& loop_;
  const Descriptor& disk_;
  EntryQueue queue_;
  Mask mask_;
  MaskSocket mask_socket_;
  std::optional<BpfObject> programs_;
  std::map<SourceId, Source> sources_;
  SourceId sources_made_ = 1;
  std::vector<SourceId> just_ended_;
  std::uint64_t lost_ = 0;
  std::map<std::uint32_t, std::string> users_;  ///< Since the last gather().
  /// By hashes of paths. The program that last wrote each, since the last gather().
  std::unordered_map<std::size_t, std::uint64_t> writers_;
  /// By hashes of paths. Whether each was made since the last reset.
  std::unordered_map<std::size_t, bool> counted_paths_;
};

}  // namespace airlock::guest
