#pragma once

#include "guest/protocol/messages.hpp"

/// The requests that let the host capture a running guest unnoticed.
namespace airlock::protocol {

/// Has no fields. The host sends nothing after it, and the agent nothing after its answer, so the
/// connection can be replaced and no byte is lost. An opening that resumes() the link keeps its
/// streams. The agent echoes that marker, and sends more only once a frame has come.
inline constexpr std::string_view hold_op = "hold";

/// A marker's first digits name its link. The others are new for each connection, so that the echo
/// of an opening which the host has given up is not taken for that of the next.
inline constexpr std::size_t link_name_bytes = 16;

inline bool resumes(std::string_view marker, std::string_view held_marker) {
  return marker.substr(0, link_name_bytes) == held_marker.substr(0, link_name_bytes);
}

/// Says that the guest is about to be captured as the step `snapshot`. Answered with the StepMark
/// from before. If `snapshot` is empty or that of the mark, the mark stays as it is.
struct MarkStep {
  static constexpr std::string_view op = "mark_step";
  std::string snapshot;
  std::vector<std::string> forget;  ///< As by Forget, so that no copy inherits these processes.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(MarkStep, snapshot, forget)

/// What has happened since the last MarkStep.
struct StepMark {
  std::string snapshot;
  bool got_work = false;            ///< A command, a tool, input or a connection to a port.
  bool had_processes = false;       ///< A freeze found some, and they have been thawed.
  std::uint64_t paths_changed = 0;  ///< As far as the record tells.
  std::uint64_t next_entry = 0;     ///< Of the record.

  [[nodiscard]] bool is_still_at(std::string_view step) const {
    return snapshot == step && !got_work && !had_processes;
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StepMark, snapshot, got_work, had_processes,
                                                paths_changed, next_entry)

}  // namespace airlock::protocol
