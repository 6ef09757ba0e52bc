#pragma once

#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/log/key_value.hpp"
#include "events/sandbox.hpp"
#include "events/session.hpp"
#include "projections/packing.hpp"
#include "projections/paging.hpp"
#include "projections/tables.hpp"

namespace airlock {

/// Reads the projections. They hold every event whose append has been answered.
/// Any thread may call any method. Calls wait for the disk.
class Views {
 public:
  /// A page ends early once its items take this much in storage.
  static constexpr std::size_t page_bytes_max = 8 * 1024 * 1024;

  explicit Views(const KeyValueStore& store) : store_(store) {}

  /// The state of an entity. One that has no events is in its initial state.
  template <class State>
  [[nodiscard]] State find(const std::string& id) const {
    return load<State>(id).state;
  }

  /// Like find(), with the stream's last sequence, so that an actor need not replay the stream.
  template <class State>
  [[nodiscard]] Folded<State> load(const std::string& id) const {
    return unpacked<State>(id, store_.get(table::state(id)));
  }

  /// Like load(), but returns nothing rather than wait for the disk. Safe on the I/O thread.
  template <class State>
  [[nodiscard]] std::optional<Folded<State>> load_from_memory(const std::string& id) const {
    const auto stored = store_.get_from_memory(table::state(id));
    return stored ? std::optional(unpacked<State>(id, *stored)) : std::nullopt;
  }

  /// The states of all entities whose ids start so.
  template <class State>
  [[nodiscard]] std::vector<State> all(std::string_view id_prefix) const {
    std::vector<State> states;
    store_.scan(table::state(id_prefix), "", [&](std::string_view /*id*/, std::string_view stored) {
      states.push_back(unpack<State>(stored));
      return true;
    });
    return states;
  }

  [[nodiscard]] Page<Sandbox> sandboxes(const std::string& tenant, const PageRequest& page,
                                        const SandboxFilter& filter = {}) const;
  /// Those of a sandbox's sessions whose process is running, by id.
  [[nodiscard]] Page<Session> processes(const std::string& sandbox, const PageRequest& page) const;
  /// The sandbox's sessions that were made after `since`, newest first.
  [[nodiscard]] Page<Session> sessions(const std::string& sandbox, std::optional<SessionKind> kind,
                                       Instant since, const PageRequest& page) const;

  using UsageVisitor =
      std::function<void(Instant hour, const std::string& sandbox, const UsageTotals&)>;
  void for_each_hour_of_usage(const std::string& tenant, Instant since, Instant until,
                              const UsageVisitor& visit) const;

  [[nodiscard]] std::optional<Snapshot> snapshot(const std::string& id) const;
  /// `owner` is a tenant or a sandbox.
  [[nodiscard]] Page<Snapshot> snapshots(const std::string& owner, const PageRequest& page) const;

  [[nodiscard]] Page<Snapshot> snapshots_named(const std::string& tenant, const std::string& name,
                                               const PageRequest& page) const;

  [[nodiscard]] std::vector<std::string> live_sandbox_ids() const;
  /// The ids of the sandboxes that exist, by tenant, newest first.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> live_sandbox_ids_by_tenant() const;
  /// The sessions that have a process in the guest of `sandbox`, or in any guest if it is empty.
  [[nodiscard]] std::vector<std::string> live_session_ids(const std::string& sandbox = {}) const;

 private:
  template <class State>
  static Folded<State> unpacked(const std::string& id, const std::optional<std::string>& stored) {
    if (!stored) return {{.id = id}};
    const std::string_view bytes = *stored;
    return {unpack<State>(bytes), decode_ordinal(bytes.substr(bytes.size() - ordinal_bytes))};
  }

  const KeyValueStore& store_;
};

}  // namespace airlock
