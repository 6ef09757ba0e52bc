#include "service/files/resumable_pipe.hpp"

#include "base/crypto.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds end_call_timeout{30};

Task<void> end_call(Clock& clock, Runners& runners, std::string sandbox, std::string incarnation,
                    protocol::EndCall request) {
  const auto tell = [&](Guest& guest) {
    return clock.within(end_call_timeout, guest.call(request), {Errc::not_ready, "no answer"});
  };
  co_await error_from(discard(runners.deliver(sandbox, incarnation, tell)));
}

}  // namespace

ResumablePipe::ResumablePipe(const Runtime& runtime, Runners& runners, const GuestAccess& access,
                             Json request, std::string once)
    : runtime_(runtime),
      runners_(runners),
      sandbox_(access.sandbox.id),
      incarnation_(access.sandbox.incarnation),
      request_(std::move(request)) {
  if (access.guest->keeps_calls()) call_ = {to_hex(random_bytes(16)), std::move(once)};
  pipe_ = open_on(*access.guest);
}

// NOLINTNEXTLINE(bugprone-exception-escape): spawning throws only when memory has run out.
ResumablePipe::~ResumablePipe() {
  pipe_.reset();
  if (call_.call.empty()) return;
  spawn(runtime_.io, end_call(runtime_.clock, runners_, sandbox_, incarnation_,
                              {call_.call, is_recorded_ ? call_.once : ""}));
}

std::unique_ptr<GuestPipe> ResumablePipe::open_on(Guest& guest) const {
  Json request = request_;
  request.update(Json(call_));
  return guest.open_pipe(protocol::tool_op, std::move(request));
}

Task<void> ResumablePipe::persist(Step step) {
  for (;; pipe_.reset()) {
    if (!pipe_) co_await resume();
    try {
      co_await step(*pipe_);
      co_return;
    } catch (const Failure& failure) {
      if (failure.code() != Errc::link_lost || call_.call.empty()) throw;
    }
  }
}

Task<void> ResumablePipe::resume() {
  while (!pipe_) {
    const GuestAccess access = co_await runners_.guest_on_this_server(sandbox_, incarnation_);
    if (!access.guest) {
      throw Failure(Errc::link_lost,
                    "the sandbox was stopped, rolled back or moved before the call had its answer");
    }
    std::unique_ptr<GuestPipe> pipe = open_on(*access.guest);
    try {
      co_await pipe->write(latest_input_);
      if (is_finished_) co_await pipe->finish();
      pipe_ = std::move(pipe);
    } catch (const Failure& failure) {
      if (failure.code() != Errc::link_lost) throw;
    }
  }
}

Task<Json> ResumablePipe::opened() {
  Json notice;
  co_await persist([&](GuestPipe& pipe) -> Task<void> { notice = co_await pipe.opened(); });
  co_return notice;
}

Task<Json> ResumablePipe::result() {
  Json answer;
  co_await persist([&](GuestPipe& pipe) -> Task<void> { answer = co_await pipe.result(); });
  co_return answer;
}

Task<std::string> ResumablePipe::read() {
  std::string bytes;
  co_await persist([&](GuestPipe& pipe) -> Task<void> { bytes = co_await pipe.read(); });
  call_.output_offset += bytes.size();
  co_return bytes;
}

// Once a write has returned, the agent has credited all but the last window.
Task<void> ResumablePipe::write(std::string bytes) {
  constexpr std::size_t window = protocol::pipe_window_bytes;
  for (std::size_t start = 0; start < bytes.size(); start += window) {
    const std::string_view part = std::string_view(bytes).substr(start, window);
    co_await persist([part](GuestPipe& pipe) { return pipe.write(std::string(part)); });
    latest_input_ += part;
    if (latest_input_.size() <= 2 * window) continue;
    call_.input_offset += latest_input_.size() - window;
    latest_input_.erase(0, latest_input_.size() - window);
  }
}

Task<void> ResumablePipe::finish() {
  co_await persist([](GuestPipe& pipe) { return pipe.finish(); });
  is_finished_ = true;
}

}  // namespace airlock
