#pragma once

#include "actors/runners/runners.hpp"
#include "guest/protocol/calls.hpp"

namespace airlock {

/// A pipe to a tool that goes on over as many links as it takes, within one incarnation of the
/// guest. It waits while the sandbox sleeps. It throws `link_lost` only if the incarnation ends,
/// the sandbox leaves this server, or the agent is too old to keep the tool.
///
/// One call at a time. Only a pipe that has had no input can be used after a cancelled call.
class ResumablePipe final : public GuestPipe {
 public:
  /// `access` must have a guest. `once` is as in protocol::Call, or empty.
  ResumablePipe(const Runtime& runtime, Runners& runners, const GuestAccess& access, Json request,
                std::string once);
  ResumablePipe(const ResumablePipe&) = delete;
  ResumablePipe& operator=(const ResumablePipe&) = delete;
  ~ResumablePipe() override;

  Task<Json> opened() override;
  Task<Json> result() override;
  Task<std::string> read() override;
  Task<void> write(std::string bytes) override;
  Task<void> finish() override;

  /// The log now keeps the change from being repeated, so the agent may forget it.
  void note_recorded() { is_recorded_ = true; }

 private:
  using Step = std::function<Task<void>(GuestPipe&)>;

  std::unique_ptr<GuestPipe> open_on(Guest& guest) const;
  Task<void> persist(Step step);
  Task<void> resume();

  Runtime runtime_;
  Runners& runners_;
  std::string sandbox_;
  std::string incarnation_;
  Json request_;
  protocol::Call call_;              ///< Has no name if the agent cannot keep it.
  std::string latest_input_;         ///< From `call_.input_offset` on: all that the agent may lack.
  std::unique_ptr<GuestPipe> pipe_;  ///< Null from a cut until the next link.
  bool is_finished_ = false;
  bool is_recorded_ = false;
};

}  // namespace airlock
