#pragma once

#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/log/key_value.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"

namespace airlock {

struct PageRequest {
  std::size_t limit = 0;
  std::string after;  ///< The `next` of the page before, or empty.
};

template <class Item>
struct Page {
  std::vector<Item> items;
  std::optional<std::string> next;  ///< Opaque bytes. Empty on the last page.
  std::vector<std::string> nodes;   ///< Where each item is, if the list is a cluster's.
};

struct SandboxFilter {
  bool oldest_first = false;
  std::function<bool(const Sandbox&)> accepts;  ///< If set. It is called on any thread.
  bool includes_deleted = false;                ///< Then the newest always comes first.
};

/// Reads the projections. They hold every event whose append has been answered.
/// Any thread may call any method. Calls wait for the disk.
class Views {
 public:
  /// A page ends early once its items take this much in storage.
  static constexpr std::size_t page_bytes_max = 8 * 1024 * 1024;

  explicit Views(const KeyValueStore& store) : store_(store) {}

  /// The state of a Sandbox, Session, Operation or IdempotencyKey. One that has no events is in its
  /// initial state.
  template <class State>
  [[nodiscard]] State find(const std::string& id) const;

  /// The same, but empty if that could wait for the disk. It is the one call that never does.
  template <class State>
  [[nodiscard]] std::optional<State> find_in_memory(const std::string& id) const;

  [[nodiscard]] Page<Sandbox> sandboxes(const std::string& tenant, const PageRequest& page,
                                        const SandboxFilter& filter = {}) const;
  /// Those of a sandbox's sessions whose process is running, by id.
  [[nodiscard]] Page<Session> processes(const std::string& sandbox, const PageRequest& page) const;
  /// Those made after `since`, newest first.
  [[nodiscard]] Page<Session> sessions(const std::string& sandbox, std::optional<SessionKind> kind,
                                       Instant since, const PageRequest& page) const;

  [[nodiscard]] std::optional<Snapshot> snapshot(const std::string& id) const;
  /// `owner` is a tenant or a sandbox.
  [[nodiscard]] Page<Snapshot> snapshots(const std::string& owner, const PageRequest& page) const;

  [[nodiscard]] Page<Snapshot> snapshots_named(const std::string& tenant, const std::string& name,
                                               const PageRequest& page) const;

  [[nodiscard]] std::vector<std::string> live_sandbox_ids() const;
  /// The same by tenant, newest first.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> live_sandbox_ids_by_tenant() const;
  /// Of one sandbox, or of all.
  [[nodiscard]] std::vector<std::string> live_session_ids(const std::string& sandbox = {}) const;

  [[nodiscard]] std::vector<Tenant> tenants() const;
  [[nodiscard]] std::vector<ApiToken> tokens() const;

 private:
  const KeyValueStore& store_;
};

}  // namespace airlock
