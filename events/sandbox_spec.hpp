#pragma once

#include <map>
#include "events/exposure.hpp"
#include "events/lifetime.hpp"
#include "events/machine.hpp"
#include "events/network_policy.hpp"
#include "events/step_policy.hpp"
#include "events/volume.hpp"

namespace airlock {

/// Variables by name. Their values may be secrets, so no event holds one.
using Environment = std::map<std::string, std::string>;

inline std::vector<std::string> names_in(const Environment& env) {
  std::vector<std::string> names;
  names.reserve(env.size());
  for (const auto& [name, value] : env) names.push_back(name);
  return names;
}

/// What a client asked for. The template supplies the rest.
struct RequestedSize {
  std::optional<int> vcpu;
  std::optional<int> memory_mib;
  std::optional<int> disk_mib;

  [[nodiscard]] MachineSize over(const MachineSize& defaults) const {
    return {vcpu.value_or(defaults.vcpu), memory_mib.value_or(defaults.memory_mib),
            disk_mib.value_or(defaults.disk_mib)};
  }
};
BOOST_DESCRIBE_STRUCT(RequestedSize, (), (vcpu, memory_mib, disk_mib))

struct SandboxSpec {
  std::string template_reference;
  std::optional<std::string> name;
  Json metadata = Json::object();
  RequestedSize size;
  std::vector<std::string> env_names;  ///< The values are in the secret store.
  IdlePolicy policy = IdlePolicy::standard();
  std::optional<NetworkPolicy> network;  ///< Empty: the template's.
  Lifetime lifetime;
  std::optional<Ingress> ingress;
  std::vector<AttachedSecret> secrets;
  std::vector<EgressProfile> egress_profiles;
  std::optional<std::string> builds_for;  ///< Of a build's sandbox: whose secrets it uses.
  StepPolicy steps;
  bool is_recorded = true;
  std::vector<VolumeMount> volumes;
  bool keeps_volume = false;      ///< Its tenant pays for it, but knows it only as that volume.
  bool wakes_after_loss = false;  ///< It goes on by itself from the memory that a lost node left.
};
BOOST_DESCRIBE_STRUCT(SandboxSpec, (),
                      (template_reference, name, metadata, size, env_names, policy, network,
                       lifetime, ingress, secrets, egress_profiles, builds_for, steps, is_recorded,
                       volumes, keeps_volume, wakes_after_loss))

/// The template release, size and platform that a sandbox actually got.
struct Provision {
  std::string template_digest;
  MachineSize size;
  Platform platform;
  std::string user;  ///< Runs the commands that name no other.
  Isolation isolation;
  std::optional<NetworkPolicy> network;  ///< The template's. Empty: the server's default.
  bool operator==(const Provision&) const = default;
};
BOOST_DESCRIBE_STRUCT(Provision, (), (template_digest, size, platform, user, isolation, network))

/// Where a sandbox comes from that starts as a copy of another.
struct Ancestry {
  std::string parent;
  std::string parent_head;  ///< The last hash of the parent's chain at the time, in hex.
  std::optional<std::string> snapshot;
  Provision provision;
  bool disk_only = false;  ///< It boots from the snapshot's disk, and gets none of its memory.
  std::optional<std::uint64_t> step;  ///< Of the parent, if it is a copy of one.
  std::vector<std::string> redacted;  ///< Commands whose descendants may live on in this copy.
};
BOOST_DESCRIBE_STRUCT(Ancestry, (),
                      (parent, parent_head, snapshot, provision, disk_only, step, redacted))

/// Why a step is listed among the snapshots.
BOOST_DEFINE_ENUM_CLASS(RetentionTier, periodic, pinned)

/// What sets a step's image apart from a snapshot that was asked for.
struct StepImage {
  std::uint64_t number = 0;
  bool disk_only = false;
  std::optional<RetentionTier> tier;  ///< Empty: it is not listed.
};
BOOST_DESCRIBE_STRUCT(StepImage, (), (number, disk_only, tier))

/// A sandbox's memory and disk at one moment. It outlives the sandbox.
struct Snapshot {
  std::string id;
  std::string sandbox;
  std::optional<std::string> label;
  std::string template_reference;
  Provision provision;
  Instant created_at;
  /// Tenant-wide, unlike a label. If several snapshots have the name, it refers to the newest.
  std::optional<std::string> name;
  std::optional<StoredBytes> bytes;  ///< Empty if they were not recorded.
  std::optional<StepImage> step;
  /// Those of its sandbox when it was taken. Only the snapshot's own projection has them.
  Json metadata = Json::object();
  std::optional<NetworkPolicy> network;

  [[nodiscard]] bool is_listed() const { return !step || step->tier; }
  [[nodiscard]] bool is_disk_only() const { return step && step->disk_only; }
};
BOOST_DESCRIBE_STRUCT(Snapshot, (),
                      (id, sandbox, label, template_reference, provision, created_at, name, bytes,
                       step, metadata, network))

}  // namespace airlock
