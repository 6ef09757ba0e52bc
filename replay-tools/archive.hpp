#pragma once

#include "events/log/data_directory.hpp"
#include "events/log/event_log.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"

namespace airlock::replay {

/// Returns whether to go on.
using LinkVisitor = std::function<bool(std::uint64_t link, const Record& record)>;

/// Takes the next piece of what a tool prints.
using Printer = std::function<void(std::string_view)>;

/// All that has been recorded: the log, and the output beside it. It reads no projection, so that
/// what it says holds even if those are damaged. Any thread may call; calls wait for the disk.
struct Archive {
  const KeyValueStore& store;
  const EventLog& log;
  DataDirectory data;

  /// Zero if there is no such chain.
  [[nodiscard]] std::uint64_t chain_length(const std::string& sandbox) const;
  [[nodiscard]] std::optional<std::uint64_t> position_of(const std::string& sandbox,
                                                         std::uint64_t link) const;
  /// Throws if it is not there.
  [[nodiscard]] Record record(const std::string& sandbox, std::uint64_t link) const;
  /// Visits the events after `link`, and holds one at a time.
  void walk_chain(const std::string& sandbox, std::uint64_t link, const LinkVisitor& visit) const;

  /// The sandbox that follows in the order of ids, which is that of age. The first follows "".
  [[nodiscard]] std::optional<std::string> sandbox_after(const std::string& sandbox) const;
  /// Empty if there is no such sandbox.
  [[nodiscard]] std::optional<SandboxCreated> creation_of(const std::string& sandbox) const;
  [[nodiscard]] Session session(const std::string& id) const;
  /// Whether the record's typed text matches its digest, or is missing for a known reason: a
  /// redaction, or the loss of a node after the event.
  [[nodiscard]] bool accounts_for_text(const Record& record) const;
  /// Whether retention or a redaction has removed all that the command printed.
  [[nodiscard]] bool accounts_for_lack_of_output(const Session& session) const;

  /// The id of the one sandbox that has this id, these digits, this start of either, these last 12
  /// digits, or this name. For a name, a sandbox that exists goes before deleted ones. Throws if
  /// there is none or several.
  [[nodiscard]] std::string find_sandbox(const std::string& text) const;
  /// Like find_sandbox(), for one of a sandbox's sessions. Sessions have no names.
  [[nodiscard]] std::string find_session(const std::string& sandbox, const std::string& text) const;
};

/// What stands for the previous hash in a chain's first event.
const std::string& hash_before_chain();

}  // namespace airlock::replay
