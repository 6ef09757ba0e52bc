#pragma once

#include "cli/client/api_client.hpp"

namespace airlock::cli {

/// Shows one session's output. Each read goes on where the last one ended.
class SessionLog {
 public:
  SessionLog(const Endpoint& server, const std::string& sandbox, std::string session);

  /// Returns whether the command has ended.
  bool show(ApiClient& client, bool follow);

  /// Changes whenever output has been shown.
  [[nodiscard]] const std::string& place() const { return last_event_id_; }

  /// Once the exit has been shown, the id of the session that holds what descendants print after
  /// it. Empty if there is none.
  [[nodiscard]] const std::string& late_session() const { return late_session_; }

 private:
  std::string token_;
  std::string path_;
  std::string session_;
  std::string last_event_id_;
  std::string late_session_;
};

}  // namespace airlock::cli
