#include "guest/agent/pipes.hpp"

#include <algorithm>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

// Most pipes with no stream have finished, and wait only for the host to end their calls.
constexpr std::size_t pipes_without_stream_max = 4 * protocol::pipes_max;

}  // namespace

bool Pipes::resume(StreamId stream, const protocol::Call& call) {
  if (call.call.empty()) return false;
  if (const nlohmann::json* result = changes_.find(call.once)) {
    link_.send_result(stream, *result);
    return true;
  }
  // A retry brings the same input as the first attempt, so it can take over that attempt's tool.
  const auto found = std::ranges::find_if(without_stream_, [&](const auto& pipe) {
    return pipe->call().call == call.call ||
           (!call.once.empty() && pipe->call().once == call.once && !pipe->has_result());
  });
  if (found == without_stream_.end()) {
    if (call.input_offset == 0 && call.output_offset == 0) return false;
    throw Refused("conflict", "the guest has given the call up; make it again");
  }
  (*found)->resume(stream, call);
  pipes_[stream] = std::move(*found);
  without_stream_.erase(found);
  return true;
}

void Pipes::require_room() const {
  const std::size_t unfinished =
      std::ranges::count_if(without_stream_, [](const auto& pipe) { return !pipe->has_result(); });
  if (pipes_.size() + unfinished < protocol::pipes_max &&
      without_stream_.size() < pipes_without_stream_max) {
    return;
  }
  throw Refused("exhausted", "the sandbox has " + std::to_string(protocol::pipes_max) +
                                 " file calls and connections open already");
}

void Pipes::add(StreamId stream, Descriptor socket, std::unique_ptr<ToolProcess> tool,
                const protocol::Call& call) {
  auto pipe = std::make_unique<PipeEnd>(
      loop_, link_, std::move(socket), std::move(tool), call,
      [this, once = call.once](const nlohmann::json& result) { changes_.remember(once, result); });
  pipes_[stream] = std::move(pipe);
}

void Pipes::on_data(StreamId stream, std::string_view bytes) {
  const auto found = pipes_.find(stream);
  if (found != pipes_.end()) found->second->on_data(stream, bytes);
}

void Pipes::credit(StreamId stream, std::uint64_t offset) {
  const auto found = pipes_.find(stream);
  if (found != pipes_.end()) found->second->credit(offset);
}

void Pipes::cancel(StreamId stream) {
  auto cancelled = pipes_.extract(stream);
  if (cancelled.empty() || !cancelled.mapped()->must_finish()) return;
  cancelled.mapped()->detach_from_call();
  without_stream_.push_back(std::move(cancelled.mapped()));
}

void Pipes::drop_streams() {
  for (auto& [stream, pipe] : std::exchange(pipes_, {})) {
    if (!pipe->call().call.empty()) without_stream_.push_back(std::move(pipe));
  }
}

void Pipes::end_call(const protocol::EndCall& request) {
  changes_.forget(request.recorded);
  for (const auto& pipe : without_stream_) {
    if (pipe->call().call == request.call) pipe->detach_from_call();
  }
  drop_detached();
}

void Pipes::end_calls() {
  for (const auto& pipe : without_stream_) pipe->detach_from_call();
  drop_detached();
}

void Pipes::drop_detached() {
  without_stream_.remove_if(
      [](const auto& pipe) { return pipe->call().call.empty() && !pipe->must_finish(); });
}

bool Pipes::advance() {
  drop_detached();
  bool moved = false;
  // In turns, so that a flood on one pipe leaves the others their share of the link.
  for (std::size_t left = pipes_.size(); left > 0 && link_.wants_data(); --left) {
    auto next = pipes_.upper_bound(last_served_);
    if (next == pipes_.end()) next = pipes_.begin();
    auto& [stream, pipe] = *next;
    last_served_ = stream;
    if (!pipe->has_pending_work()) continue;
    moved = pipe->advance(stream) || moved;
    if (!pipe->send_result_if_done(stream)) continue;
    // A call's pipe is kept, since the link may yet be cut before the host has the result.
    if (!pipe->call().call.empty()) without_stream_.push_back(std::move(pipe));
    pipes_.erase(next);
  }
  return moved;
}

}  // namespace airlock::guest
