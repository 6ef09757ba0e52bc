#include "http/e2b/process_stream.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <cstring>

#include "base/crypto.hpp"
#include "service/sandboxes/output_follower.hpp"

namespace airlock::http::e2b {
namespace {

std::string process_event(const char* kind, Json fields) {
  return to_text({{"event", {{kind, std::move(fields)}}}});
}

/// The event for a command's exit, worded as Go words it, since envd passes that text on.
std::string end_event(const ProcessEnd& end) {
  if (end.status == ExitStatus::timed_out) throw Failure(deadline_exceeded());
  if (end.status == ExitStatus::unknown) {
    throw Failure(Errc::operation_failed,
                  "the command was lost: " + end.reason.value_or(Reason{}).message);
  }
  const char* signal_name = end.signal ? sigdescr_np(*end.signal) : nullptr;
  const std::string status =
      end.signal ? "signal: " + boost::to_lower_copy(std::string(
                                    signal_name != nullptr ? signal_name : "real-time signal"))
                 : fmt::format("exit status {}", end.exit_code);
  Json fields{
      {"exitCode", end.signal ? -1 : end.exit_code}, {"exited", !end.signal}, {"status", status}};
  if (end.exit_code != 0) fields["error"] = status + (end.reason ? ": " + end.reason->message : "");
  return process_event("end", std::move(fields));
}

std::vector<std::string> data_events(const OutputPage& page, bool is_terminal) {
  std::vector<std::string> events;
  events.reserve(page.chunks.size());
  for (const StoredChunk& stored : page.chunks) {
    const char* channel = stored.chunk.channel == Channel::out ? "stdout" : "stderr";
    // Written directly: base64 needs no escaping, and this is the bulk of all traffic.
    events.push_back(fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})",
                                 is_terminal ? "pty" : channel, to_base64(stored.chunk.bytes)));
  }
  return events;
}

Task<void> send_process_events(const Core& core, SessionProgress progress, SentOutput& sent,
                               SendMessages send) {
  const std::uint64_t from = sent.of(progress.session.id);
  OutputFollower output = core.sessions().follow(std::move(progress), from);
  const Session& session = output.session();
  co_await send({process_event("start", {{"pid", session.pid}})});
  std::vector<std::string> events;
  bool is_first = true;
  const auto encode = [&](const OutputPage& page) {
    if (!std::exchange(is_first, false) && page.skipped_to) {
      throw ConnectError("data_loss", "the output was read too slowly, and some is gone");
    }
    events = data_events(page, session.command.terminal.has_value());
  };
  using Step = OutputFollower::Step;
  for (;;) {
    switch (co_await output.next(encode)) {
      case Step::output:
        co_await send(std::exchange(events, {}));
        sent.advance(session.id, output.offset());
        break;
      case Step::caught_up: co_await output.wait(); break;
      case Step::ended: co_return co_await send({end_event(session.end.value())});
      case Step::expired:
        throw ConnectError("data_loss", "the command's output is older than this server keeps it");
      case Step::revoked: throw Failure(Errc::forbidden, "the command's session has been revoked");
    }
  }
}

}  // namespace

std::uint64_t SentOutput::of(const std::string& session) const {
  const auto found = offsets_.find(session);
  return found == offsets_.end() ? 0 : found->second;
}

void SentOutput::advance(const std::string& session, std::uint64_t offset) {
  const auto [entry, is_new] = offsets_.try_emplace(session);
  entry->second = std::max(entry->second, offset);
  if (is_new) oldest_first_.push_back(session);
  if (oldest_first_.size() <= sessions_max) return;
  offsets_.erase(oldest_first_.front());
  oldest_first_.pop_front();
}

Response process_stream(const EnvdCall& call, SessionProgress progress,
                        std::shared_ptr<SentOutput> sent) {
  return stream_response(call, process_event("keepalive", Json::object()),
                         [&core = call.core, progress = std::move(progress),
                          sent = std::move(sent)](SendMessages send) {
                           return send_process_events(core, progress, *sent, std::move(send));
                         });
}

}  // namespace airlock::http::e2b
