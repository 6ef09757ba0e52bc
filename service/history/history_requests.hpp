#pragma once

#include "base/async.hpp"
#include "projections/paging.hpp"
#include "replay-tools/queries.hpp"
#include "service/caller.hpp"

namespace airlock {

class KeyValueStore;
struct Services;
namespace replay {
struct Archive;
}

struct LinkedEvent {
  Event event;
  std::uint64_t link = 0;
  std::string hash;
  std::string summary;
};

struct HistoryPart {
  std::vector<LinkedEvent> events;
  bool ended = false;  ///< The sandbox is deleted, and nothing in it is left to end.
};

/// What clients can learn about the past, also of deleted sandboxes. Refusals are thrown.
class HistoryRequests {
 public:
  /// Returns the next piece of an export, or nothing at its end.
  using Pieces = std::function<Task<std::string>()>;

  HistoryRequests(const Services& services, KeyValueStore& store, Executor log_executor,
                  std::string_view secret);

  /// All events of the sandbox and of its sessions and operations, oldest first.
  Task<Page<LinkedEvent>> events(Caller caller, std::string sandbox, PageRequest page) const;
  /// Returns the next events after `link`, waiting up to `timeout` if there are none yet.
  Task<HistoryPart> events_after(Caller caller, std::string sandbox, std::uint64_t link,
                                 Duration timeout) const;

  Task<Sandbox> state_at(Caller caller, std::string sandbox, replay::Moment moment) const;

  /// Exports the history of the caller's tenant, and of no other.
  Task<Pieces> export_audit(Caller caller, replay::AuditRequest request) const;
  /// This node's lines for an audit export that another node assembles. It checks no rights.
  [[nodiscard]] Pieces relay_audit(replay::AuditRequest request) const;
  [[nodiscard]] std::string audit_public_key() const;

  /// Rebuilds the projections from the log, and returns how many entries were wrong. Commits wait.
  Task<std::uint64_t> rebuild_projections() const;

 private:
  /// These wait for the disk.
  [[nodiscard]] Sandbox own_sandbox(const Caller& caller, const std::string& id) const;
  [[nodiscard]] Page<LinkedEvent> read_page(const std::string& sandbox, std::uint64_t after_link,
                                            std::size_t limit) const;
  [[nodiscard]] bool has_ended(const Sandbox& sandbox) const;

  const Services& services_;
  KeyValueStore& store_;
  Executor log_executor_;
  std::shared_ptr<const replay::Archive> archive_;
  std::string audit_key_;
};

}  // namespace airlock
