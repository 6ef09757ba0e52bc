#pragma once

#include "events/event.hpp"
#include "events/machine.hpp"
#include "events/operation.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(SandboxPhase, absent, creating, running, failed, deleting, deleted)

/// What a client asked for. The template supplies the rest.
struct RequestedSize {
  std::optional<int> vcpu;
  std::optional<int> memory_mib;
  std::optional<int> disk_mib;
};
BOOST_DESCRIBE_STRUCT(RequestedSize, (), (vcpu, memory_mib, disk_mib))

struct SandboxSpec {
  std::string template_reference;
  std::optional<std::string> name;
  Json metadata = Json::object();
  RequestedSize size;
  std::vector<std::string> env_names;  ///< The values are in the secret store.
};
BOOST_DESCRIBE_STRUCT(SandboxSpec, (), (template_reference, name, metadata, size, env_names))

/// What a sandbox really got.
struct Provision {
  std::string template_digest;
  MachineSize size;
  Platform platform;
  std::string user;  ///< Runs the commands that name no other.
};
BOOST_DESCRIBE_STRUCT(Provision, (), (template_digest, size, platform, user))

struct SandboxCreated {
  static constexpr std::string_view type = "sandbox.created";
  std::string tenant;
  SandboxSpec spec;
  std::string incarnation;
};
BOOST_DESCRIBE_STRUCT(SandboxCreated, (), (tenant, spec, incarnation))

struct OperationQueued {
  static constexpr std::string_view type = "sandbox.operation_queued";
  std::string operation;
  OperationKind kind{};
};
BOOST_DESCRIBE_STRUCT(OperationQueued, (), (operation, kind))

struct OperationSettled {
  static constexpr std::string_view type = "sandbox.operation_settled";
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(OperationSettled, (), (operation))

struct SandboxProvisioned {
  static constexpr std::string_view type = "sandbox.provisioned";
  Provision provision;
};
BOOST_DESCRIBE_STRUCT(SandboxProvisioned, (), (provision))

struct SandboxFailed {
  static constexpr std::string_view type = "sandbox.failed";
  Reason reason;
};
BOOST_DESCRIBE_STRUCT(SandboxFailed, (), (reason))

struct SandboxDeleting {
  static constexpr std::string_view type = "sandbox.deleting";
};
BOOST_DESCRIBE_STRUCT(SandboxDeleting, (), ())

struct SandboxDeleted {
  static constexpr std::string_view type = "sandbox.deleted";
};
BOOST_DESCRIBE_STRUCT(SandboxDeleted, (), ())

struct Sandbox {
  using Fact = std::variant<SandboxCreated, OperationQueued, OperationSettled, SandboxProvisioned,
                            SandboxFailed, SandboxDeleting, SandboxDeleted>;

  std::string id;
  std::string tenant;
  SandboxSpec spec;
  SandboxPhase phase = SandboxPhase::absent;
  std::string incarnation;  ///< Names one unbroken life of the guest's memory.
  std::optional<Provision> provision;
  std::optional<Reason> reason;             ///< Why it does not run, if no client asked for that.
  std::vector<OperationQueued> operations;  ///< Unfinished, oldest first.
  Instant created_at;
  Instant updated_at;

  [[nodiscard]] bool exists() const {
    return phase != SandboxPhase::absent && phase != SandboxPhase::deleted;
  }
};
BOOST_DESCRIBE_STRUCT(Sandbox, (),
                      (id, tenant, spec, phase, incarnation, provision, reason, operations,
                       created_at, updated_at))

void evolve(Sandbox& sandbox, const Sandbox::Fact& fact, Instant at);

}  // namespace airlock
