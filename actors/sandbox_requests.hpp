#pragma once

#include "actors/idempotent.hpp"

namespace airlock {

struct Accepted {
  std::string sandbox;
  std::string operation;
};

/// What clients can do with sandboxes and their operations. Refusals are thrown.
class SandboxRequests {
 public:
  static constexpr int memory_mib_min = 128;

  SandboxRequests(const Services& services, const IdempotencyGate& gate)
      : services_(services), gate_(gate) {}

  /// The names in `spec` are set from `env`.
  Task<Accepted> create(Caller caller, std::optional<Idempotency> idempotency, SandboxSpec spec,
                        Environment env) const;
  Task<Accepted> request(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                         OperationKind kind) const;

  Task<Sandbox> get(Caller caller, std::string id) const;
  Task<Page<Sandbox>> list(Caller caller, PageRequest page) const;

  /// Waits up to `patience` for the operation to end, and returns it as it then is.
  Task<Operation> operation(Caller caller, std::string id, Duration patience = {}) const;

  /// The operation's events after `sequence`. Waits up to `patience` for the first of them, unless
  /// the operation has ended.
  Task<Events> operation_events(Caller caller, std::string id, std::uint64_t sequence,
                                Duration patience = {}) const;

 private:
  /// Runs `look` now and after each change to `id`, until it returns true or `patience` is over.
  Task<void> watch(std::string id, Duration patience, std::function<Task<bool>()> look) const;
  Task<Operation> read_operation(const Caller& caller, const std::string& id) const;

  const Services& services_;
  const IdempotencyGate& gate_;
};

std::vector<std::string> names_in(const Environment& env);

}  // namespace airlock
