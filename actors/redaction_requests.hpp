#pragma once

#include "actors/effects/log_access.hpp"
#include "actors/request_context.hpp"

namespace airlock {

struct Redaction {
  std::string sandbox;
  std::string session;
  bool text_erased = false;  ///< Otherwise only its output is.
};

/// Erases what a command was given and what it printed. Refusals are thrown.
class RedactionRequests {
 public:
  RedactionRequests(const RequestContext& context, LogAccess log)
      : context_(context), services_(context.services), log_(std::move(log)) {}

  /// Also redacts the sessions that the same process has had in copies of its guest. Returns all,
  /// once no file has their text or output. It can be repeated.
  Task<std::vector<Redaction>> redact(Caller caller, std::string sandbox, std::string id) const;

  /// Removes the files of every session that the log has redacted, also before a crash.
  Task<void> finish() const;

 private:
  /// These wait for the disk.
  [[nodiscard]] std::vector<Session> sessions_of_process(const std::string& process) const;
  [[nodiscard]] bool has_text_apart(const std::string& session) const;
  [[nodiscard]] std::vector<std::string> keys_with_text(const std::string& session) const;

  const RequestContext& context_;
  const Services& services_;
  LogAccess log_;
};

}  // namespace airlock
