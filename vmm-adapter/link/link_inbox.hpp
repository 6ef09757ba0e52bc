#pragma once

#include "guest/protocol/framing.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

/// The answer or refusal in a result frame. Throws if it has the wrong shape.
Result<Json> result_from(const Json& message);

/// Validates the frames that a guest sends on one stream, and holds them until they are taken.
class LinkInbox {
 public:
  /// `offset` is where a process's output starts; other requests have none.
  explicit LinkInbox(std::optional<std::uint64_t> offset)
      : follows_process_(offset.has_value()),
        received_offset_(offset.value_or(0)),
        credited_offset_(received_offset_) {}

  /// Throws protocol::Violation.
  void receive(const protocol::Frame& frame);

  void credit(std::uint64_t offset) { credited_offset_ = offset; }

  [[nodiscard]] std::optional<int> pid() const { return pid_; }
  [[nodiscard]] bool has_output() const { return !chunks_.empty(); }
  [[nodiscard]] bool ended() const { return result_.has_value(); }
  [[nodiscard]] bool has_only_exit() const { return exit_ && chunks_.empty(); }
  /// About how much memory the output takes.
  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_; }

  /// Returns the guest's answer, or throws its refusal. Requires ended().
  [[nodiscard]] const Json& answer() { return result_->value(); }
  ProcessProgress take_progress();

 private:
  void receive_data(std::string_view payload);
  void receive_result(const Json& result);

  bool follows_process_;
  std::uint64_t received_offset_;
  std::uint64_t credited_offset_;
  std::optional<int> pid_;
  std::vector<Chunk> chunks_;
  std::size_t held_bytes_ = 0;
  std::optional<Result<Json>> result_;
  std::optional<protocol::Exit> exit_;
};

}  // namespace airlock
