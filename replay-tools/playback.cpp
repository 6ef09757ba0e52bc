#include "replay-tools/playback.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

#include "replay-tools/stored_output.hpp"
#include "replay-tools/summary.hpp"
#include "replay-tools/text.hpp"

namespace airlock::replay {

Recording::Recording(const Archive& archive, const Session& session)
    : reader_(archive.data.output(session.sandbox, session.id), 0),
      length_(session.end ? session.output.length
                          : stored_length(archive.data.output(session.sandbox, session.id))) {}

std::string Asciicast::header() const {
  const TerminalSize size = session_.command.terminal.value_or(TerminalSize{80, 24});
  return to_text({{"version", 2},
                  {"width", size.columns},
                  {"height", size.rows},
                  {"timestamp", session_.created_at.time_since_epoch() / std::chrono::seconds(1)},
                  {"command", command_line(session_.command.argv)},
                  {"title", session_.id}}) +
         '\n';
}

std::string Asciicast::add(const Chunk& chunk, Instant at) {
  elapsed_ = std::max(elapsed_, at - session_.created_at);
  std::string& unfinished = unfinished_.at(chunk.channel == Channel::out ? 0 : 1);
  std::string text = unfinished + chunk.bytes;
  const std::size_t whole = text.size() - unfinished_character_bytes(text);
  unfinished = text.substr(whole);
  text.resize(whole);
  return frame(std::move(text));
}

std::string Asciicast::finish() { return frame(unfinished_[0]) + frame(unfinished_[1]); }

std::string Asciicast::frame(std::string text) const {
  if (text.empty()) return "";
  // As a terminal's driver would have.
  if (!session_.command.terminal) boost::replace_all(text, "\n", "\r\n");
  return fmt::format("[{}.{:03},\"o\",{}]\n", elapsed_.count() / 1000, elapsed_.count() % 1000,
                     to_text(text));
}

}  // namespace airlock::replay
