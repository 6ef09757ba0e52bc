#include "http/e2b/process_stream.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <cstring>

#include "base/crypto.hpp"
#include "http/transport/syntax.hpp"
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

/// What one client has had.
struct StreamPlace {
  std::uint64_t offset = 0;
  bool has_begun = false;
  bool is_ending = false;
};

Task<void> send_process_events(const Core& core, SessionProgress progress, SentOutput& sent,
                               std::shared_ptr<StreamPlace> place, SendMessages send) {
  OutputFollower output = core.sessions().follow(std::move(progress), place->offset);
  const Session& session = output.session();
  co_await send({place->has_begun ? process_event("keepalive", Json::object())
                                  : process_event("start", {{"pid", session.pid}})});
  std::vector<std::string> events;
  bool is_first = !std::exchange(place->has_begun, true);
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
        sent.advance(session.id, place->offset = output.offset());
        break;
      case Step::caught_up: co_await output.wait(); break;
      case Step::ended:
        place->is_ending = true;
        co_return co_await send({end_event(session.end.value())});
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
  const auto resumed = parse_unsigned(call.request.header(resumes_header).value_or(""));
  const auto place = std::make_shared<StreamPlace>(StreamPlace{
      resumed ? std::min(*resumed, progress.output_length) : sent->of(progress.session.id),
      resumed.has_value()});
  const Json selector{{"process", {{"pid", progress.session.pid}}}};
  Response response =
      stream_response(call, process_event("keepalive", Json::object()),
                      [&core = call.core, progress = std::move(progress), sent = std::move(sent),
                       place](SendMessages send) {
                        return send_process_events(core, progress, *sent, place, std::move(send));
                      });
  response.is_ending = [place] { return place->is_ending; };
  Clock& clock = call.core.runtime().clock;
  response.resume = [place, selector, &clock, began_at = clock.now()](Request& request) {
    if (const std::optional<Duration> deadline = deadline_of(request)) {
      const Duration left = std::max(*deadline - (clock.now() - began_at), Duration(1));
      request.headers["connect-timeout-ms"] = std::to_string(left.count());
    }
    request.path = {"process.Process", "Connect"};
    request.target = "/process.Process/Connect";
    request.body = message_frame(to_text(selector));
    if (place->has_begun)
      request.headers[std::string(resumes_header)] = std::to_string(place->offset);
  };
  return response;
}

}  // namespace airlock::http::e2b
