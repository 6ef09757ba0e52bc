#pragma once

#include "http/e2b/connect.hpp"

namespace airlock::http::e2b {

/// How far the output of recent commands has been sent to any client.
///
/// envd sends a client only what is written while it is attached. Going on from here instead
/// repeats nothing either, and loses nothing. After a restart, a command is sent from its start.
class SentOutput {
 public:
  [[nodiscard]] std::uint64_t of(const std::string& session) const;
  void advance(const std::string& session, std::uint64_t offset);

 private:
  static constexpr std::size_t sessions_max = 65'536;

  std::map<std::string, std::uint64_t> offsets_;
  std::deque<std::string> oldest_first_;
};

/// The events of a command that has a pid: its start, its output and its end.
Response process_stream(const EnvdCall& call, SessionProgress progress,
                        std::shared_ptr<SentOutput> sent);

}  // namespace airlock::http::e2b
