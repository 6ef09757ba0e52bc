#pragma once

#include "events/operation.hpp"
#include "events/private_network.hpp"
#include "service/sandboxes/snapshot_requests.hpp"

namespace airlock {

struct Accepted {
  std::string sandbox;
  std::string operation;
};

class IdempotencyGate;
class Runners;
class WarmPool;
struct CreateSandbox;
struct Services;

struct OperationRequest {
  OperationKind kind{};
  int children = 0;                     ///< Of a fork.
  std::optional<std::string> snapshot;  ///< A checkpoint's label; a rollback's id or label.
  bool restart = false;
  std::optional<std::string> snapshot_name;
  std::optional<std::int64_t> children_timeout_ms;
  bool keeps_environment = false;
  bool deletes_failed_children = false;
  std::optional<std::uint64_t> step;  ///< That a fork copies, or a rollback returns to.
  bool keeps_present = false;         ///< A rollback first makes a step of what it would lose.
  bool disk_only = false;
  std::optional<bool> children_take_steps;
  std::vector<ChildSettings>
      child_settings;  ///< This and the next have one for each child, or none.
  std::vector<Environment> child_variables;
  std::optional<std::int64_t> children_hard_ms;
  bool children_only_read_volumes = false;
};

struct CreateOptions {
  std::optional<std::string> snapshot;  ///< It supplies the template and the size.
  bool disk_only = false;               ///< The sandbox boots from the snapshot's disk.
  bool deletes_on_failure = false;      ///< For a client that learns the id only on success.
  PrivateNetwork private_network;       ///< It completes `spec.network`.
  StepChanges steps;                    ///< What it leaves open, the template or the tenant says.
  bool keeps_metadata = false;          ///< The snapshot's lies under the spec's.
  bool keeps_network = false;
  /// Empty: none, or those of the snapshot's sandbox.
  std::optional<std::vector<VolumeMount>> volumes;
  std::optional<std::string> id;  ///< Of a volume's keeper. No warm pool serves it.
};

struct ConnectRequest {
  Duration timeout;
  RequestedSize size;
  bool keeps_memory = true;
};

struct LifecycleEvents {
  std::vector<std::pair<std::uint64_t, Event>> events;  ///< Each with its link.
  std::uint64_t last_link = 0;                          ///< How far the chain has been read.
  bool ended = false;                                   ///< There will be no more.
};

/// What clients can do with sandboxes and their operations. Refusals are thrown.
class SandboxRequests {
 public:
  /// How long a request waits for a guest that is starting or busy, before it is `not_ready`.
  static constexpr std::chrono::seconds guest_timeout{45};
  static constexpr int memory_mib_min = 128;

  static constexpr int fork_children_max = 100;

  SandboxRequests(const Services& services, const IdempotencyGate& gate,
                  const SnapshotRequests& snapshots, Runners& runners, WarmPool& pool)
      : services_(services), gate_(gate), snapshots_(snapshots), runners_(runners), pool_(pool) {}

  /// Creates a sandbox. `spec.env_names` is filled in from `env`.
  Task<Accepted> create(Caller caller, std::optional<Idempotency> idempotency, SandboxSpec spec,
                        Environment env, CreateOptions options = {}) const;
  /// What create() would throw now because the server is busy. Asking is far cheaper.
  [[nodiscard]] std::optional<Error> overload(const Caller& caller) const;

  /// Names an idempotency key across a cluster.
  [[nodiscard]] std::string key_stream(const Caller& caller, const std::string& scoped_key) const;

  Task<Accepted> request(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                         OperationRequest asked) const;
  Task<Accepted> update(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                        SandboxUpdated changes, PrivateNetwork private_network = {},
                        StepChanges steps = {}) const;
  Task<Accepted> set_idle_timeout(Caller caller, std::optional<Idempotency> idempotency,
                                  std::string sandbox, Duration timeout) const;
  /// With no interval, it turns periodic snapshots off.
  Task<Accepted> set_snapshot_interval(Caller caller, std::optional<Idempotency> idempotency,
                                       std::string sandbox, Duration interval) const;

  Task<Sandbox> set_timeout(Caller caller, std::string sandbox, Duration timeout,
                            bool only_extends) const;

  /// Submit ConnectSandbox and HaltSandbox. Each returns the operation, if one was needed.
  Task<std::optional<Accepted>> connect(Caller caller, std::string sandbox,
                                        ConnectRequest asked) const;
  Task<std::optional<Accepted>> halt(Caller caller, std::string sandbox, bool keeps_memory) const;

  Task<void> set_retention(Caller caller, std::string sandbox, RetentionSet retention) const;

  /// Waits for the operation to end. Returns it if it has succeeded, or else throws its error.
  Task<Operation> outcome(Caller caller, Accepted accepted) const;

  /// Counts as use of the sandbox, and waits for a wake if its policy makes one.
  /// Returns it once it is running, or throws why it will not be.
  Task<Sandbox> use(Cause cause, std::string sandbox, Activity activity) const;

  /// The events of a sandbox's operations after the `link` of its chain, some at a time.
  /// Waits up to `time_limit` for more.
  Task<LifecycleEvents> lifecycle_events(Caller caller, std::string sandbox, std::uint64_t link,
                                         Duration time_limit = {}) const;

  Task<Sandbox> get(Caller caller, std::string id) const;
  /// Once the steps that are due now have been taken. It also finds a deleted sandbox.
  Task<Sandbox> with_steps_taken(Caller caller, std::string id) const;
  Task<Page<Sandbox>> list(Caller caller, PageRequest page, SandboxFilter filter = {}) const;

  /// Waits up to `time_limit` for the operation to end, and returns it as it then is.
  Task<Operation> operation(Caller caller, std::string id, Duration time_limit = {}) const;

  /// The operation's events after `sequence`. Waits up to `time_limit` for the first of them,
  /// unless the operation has ended.
  Task<Events> operation_events(Caller caller, std::string id, std::uint64_t sequence,
                                Duration time_limit = {}) const;

  [[nodiscard]] bool knows_template(const Caller& caller, const std::string& name) const;
  [[nodiscard]] IdlePolicy idle_policy_of_template(const Caller& caller,
                                                   const std::string& reference) const;
  /// Waits until the spec's template has a base snapshot of the spec's size. Throws `not_found`, or
  /// `not_ready` after `time_limit`; the snapshot is then still made.
  Task<void> await_template(Caller caller, SandboxSpec spec, Duration time_limit) const;

  void require_in_range(const RequestedSize& size) const;
  [[nodiscard]] bool has_network() const;

 private:
  /// Runs `look` now and after each change to `id`, until it returns true or `time_limit` is over.
  Task<void> watch(std::string id, Duration time_limit, std::function<Task<bool>()> look) const;
  template <class Command>
  Task<Accepted> submit_once(Caller caller, std::optional<Idempotency> idempotency,
                             std::string sandbox, std::string operation, Command command,
                             std::function<Task<void>()> prepare = {}) const;
  Task<std::optional<Accepted>> if_queued(Accepted accepted) const;
  Task<void> commit_creation(Caller caller, std::string id, CreateSandbox command, Environment env,
                             CreateOptions options, Events claim) const;
  Task<Accepted> fork(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                      OperationRequest asked) const;
  void require_steps_possible() const;
  Task<Operation> read_operation(const Caller& caller, const std::string& id) const;

  const Services& services_;
  const IdempotencyGate& gate_;
  const SnapshotRequests& snapshots_;
  Runners& runners_;
  WarmPool& pool_;
};

Error guest_not_ready();

}  // namespace airlock
