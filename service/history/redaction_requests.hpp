#pragma once

#include "service/log_access.hpp"
#include "service/request_context.hpp"

namespace airlock {

struct Redaction {
  std::string sandbox;
  std::string session;
  bool text_erased = false;  ///< If false, only its output was erased.
};
BOOST_DESCRIBE_STRUCT(Redaction, (), (sandbox, session, text_erased))

/// Erases what a command was given and what it printed. Refusals are thrown.
class RedactionRequests {
 public:
  RedactionRequests(const RequestContext& context, LogAccess log);

  /// Also redacts the sessions that the same process has had in copies of its guest, on any node.
  /// Returns all, once no file has their text or their output so far. It can be repeated.
  Task<std::vector<Redaction>> redact(Caller caller, std::string sandbox, std::string id);
  /// Redacts this node's sessions of `process` (a session id) that `done` lacks, and adds them.
  Task<void> redact_on_this_node(Caller caller, std::string process, std::vector<Redaction>& done);

  /// Erases the record's entries so far of a source that is no command. The caller's right is not
  /// checked. After a crash, repeat it.
  Task<void> redact_record(Cause cause, std::string sandbox, std::string source) const;

  /// The snapshots and steps whose memory or disk may hold text that came at `began`: those taken
  /// since, of the sandbox and of its copies.
  Task<std::vector<Snapshot>> images_since(Caller caller, std::string sandbox, Instant began) const;

  /// Removes the files of every session that the log has redacted, also before a crash.
  Task<void> finish();

 private:
  /// The copies on this node in which descendants of the process may have run. Waits for the disk.
  [[nodiscard]] std::vector<std::string> copies_with(const std::string& tenant,
                                                     const std::string& process) const;
  Task<Redaction> record(Session session, Cause cause) const;
  Task<void> erase_output(std::string id) const;
  Task<void> erase_files() const;
  Task<void> purge_departed_chains();

  /// These wait for the disk.
  [[nodiscard]] std::vector<Session> sessions_of_process(const std::string& tenant,
                                                         const std::string& process) const;
  [[nodiscard]] bool has_text_apart(const std::string& session) const;
  [[nodiscard]] std::vector<std::string> keys_with_text(const std::string& session) const;

  const RequestContext& context_;
  const Services& services_;
  LogAccess log_;
  Semaphore redacting_;
  std::uint64_t removals_purged_ = 0;  ///< The log's count of removed events at the last purge.
};

}  // namespace airlock
