#include <fmt/core.h>
#include <unistd.h>

#include <thread>

#include "cli/commands/history/history.hpp"
#include "cli/commands/history/open_archive.hpp"
#include "cli/terminal/terminal.hpp"
#include "http/native/representations.hpp"
#include "http/transport/syntax.hpp"
#include "replay-tools/playback.hpp"
#include "replay-tools/time_travel.hpp"

namespace airlock::cli {
namespace {

constexpr std::chrono::duration<double> playback_pause_max{2};

replay::Moment moment_from(const std::string& text) {
  if (const auto position = http::parse_unsigned(text)) return {.position = position};
  return {.time = parse_time_or_age(text)};
}

std::string past_as_json(const replay::Past& past) {
  Json json = Json::parse(http::native::describe_sandbox(past.sandbox).text());
  json["tenant"] = past.sandbox.tenant;
  json["as_of"] = {{"time", past.time}, {"position", past.position}, {"link", past.link}};
  json["processes"] = Json::array();
  for (const auto& [id, session] : past.processes) {
    json["processes"].push_back(
        {{"id", id}, {"command", session.command.argv}, {"pid", session.pid}});
  }
  return json.dump(-1, ' ', true) + '\n';
}

Session playable_session(const replay::Archive& archive, const std::string& sandbox,
                         const std::string& text) {
  Session session = archive.session(archive.find_session(sandbox, text));
  if (session.redacted && session.output_expired) {
    throw Failure(Errc::not_found, session.id + " has been redacted");
  }
  if (session.output_expired) {
    throw Failure(Errc::not_found, "retention has removed the output of " + session.id);
  }
  if (!session.pid && !session.end) {
    throw Failure(Errc::not_found, session.id + " has started no command, so it has no output");
  }
  return session;
}

void for_each_stored_chunk(const replay::Archive& archive, const Session& session, Instant end,
                           const std::function<void(const StoredChunk&)>& visit) {
  for (replay::Recording recording(archive, session); recording.has_more();) {
    const OutputPage page = recording.next();
    if (page.skipped_to) {
      complain(fmt::format("the output before byte {} was past the limit, and is gone",
                           *page.skipped_to));
    }
    for (const StoredChunk& stored : page.chunks) {
      if (stored.at > end) return;
      visit(stored);
    }
  }
}

void play_session(const replay::Archive& archive, const std::string& sandbox,
                  const ReplayOptions& options) {
  const Session session = playable_session(archive, sandbox, *options.session);
  Instant end = Instant::max();
  if (options.at) {
    const replay::Moment moment = moment_from(*options.at);
    end = moment.time ? *moment.time : replay::state_at(archive, sandbox, moment).time;
  }
  if (options.asciicast) {
    replay::Asciicast cast(session);
    write_bytes(cast.header());
    for_each_stored_chunk(archive, session, end, [&](const StoredChunk& stored) {
      write_bytes(cast.add(stored.chunk, stored.at));
    });
    return write_bytes(cast.finish());
  }
  const double speed = options.speed.value_or(isatty(STDOUT_FILENO));
  std::optional<Instant> last;
  for_each_stored_chunk(archive, session, end, [&](const StoredChunk& stored) {
    const std::chrono::duration<double> pause = stored.at - last.value_or(stored.at);
    if (speed > 0) std::this_thread::sleep_for(std::min(pause / speed, playback_pause_max));
    last = stored.at;
    write_bytes(stored.chunk.bytes, stored.chunk.channel == Channel::out ? stdout : stderr);
    flush_standard_output();
  });
}

}  // namespace

int replay_sandbox(const ReplayOptions& options) {
  const OpenArchive opened(options.data_dir);
  const replay::Archive& archive = opened.archive;
  const std::string sandbox = archive.find_sandbox(options.sandbox);
  if (options.session) {
    play_session(archive, sandbox, options);
  } else if (options.at) {
    const replay::Past past = replay::state_at(archive, sandbox, moment_from(*options.at));
    write_bytes(options.json ? past_as_json(past) : replay::describe_past(past));
  } else {
    using enum replay::TimelineStyle;
    const replay::TimelineStyle table = options.all ? all_events : key_events;
    replay::print_timeline(archive, sandbox, options.json ? json : table,
                           [](auto text) { write_bytes(text); });
  }
  flush_standard_output();
  return 0;
}

}  // namespace airlock::cli
