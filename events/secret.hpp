#pragma once

#include "events/destination.hpp"
#include "events/event.hpp"

/// The credentials that a tenant's gateways add to requests. Each secret is an entity, whose events
/// are in the tenant's chain. No event holds anything that is derived from a value.
namespace airlock {

inline constexpr std::string_view secret_stream_prefix = "secret_";
inline constexpr std::string_view secret_id_prefix = "sec_";

/// Where a value may be sent. With no host, it serves E2B's rules, and only those.
struct SecretBinding {
  std::vector<Destination> hosts;
  std::string header;  ///< In lower case.
};
BOOST_DESCRIBE_STRUCT(SecretBinding, (), (hosts, header))

struct SecretVersion {
  std::int64_t number = 0;
  std::string id;  ///< Names the file with the encrypted value.
  SecretBinding binding;
  Instant set_at;
};
BOOST_DESCRIBE_STRUCT(SecretVersion, (), (number, id, binding, set_at))

/// An id by which SPACE's credential rules name a secret. It ends with the secret.
struct CredentialReference {
  std::string id;
  std::string request;  ///< A keyed hash of the `request_id` that made it.
  std::string key;      ///< One of that request's idempotency key.

  bool operator==(const CredentialReference&) const = default;
};
BOOST_DESCRIBE_STRUCT(CredentialReference, (), (id, request, key))

struct SecretSet {
  static constexpr std::string_view type = "secret.set";
  std::string tenant;
  std::string name;
  std::string public_id;
  bool is_randomized = false;
  Instant created_at;
  SecretVersion current;
};
BOOST_DESCRIBE_STRUCT(SecretSet, (), (tenant, name, public_id, is_randomized, created_at, current))

struct SecretReferenceAdded {
  static constexpr std::string_view type = "secret.reference_added";
  std::string name;
  CredentialReference reference;
};
BOOST_DESCRIBE_STRUCT(SecretReferenceAdded, (), (name, reference))

struct SecretReferenceRemoved {
  static constexpr std::string_view type = "secret.reference_removed";
  std::string name;
  std::string reference;
};
BOOST_DESCRIBE_STRUCT(SecretReferenceRemoved, (), (name, reference))

struct SecretDeleted {
  static constexpr std::string_view type = "secret.deleted";
  std::string name;
};
BOOST_DESCRIBE_STRUCT(SecretDeleted, (), (name))

/// A cluster keeps it in etcd too, so its field names are a stored format.
struct Secret {
  using Fact = std::variant<SecretSet, SecretReferenceAdded, SecretReferenceRemoved, SecretDeleted>;

  std::string id;
  std::string tenant;
  std::string name;
  std::string public_id;       ///< Unlike `id`, it is new when the secret is made again.
  bool is_randomized = false;  ///< E2B's rules find it by a random placeholder, and not by name.
  Instant created_at;
  SecretVersion current;
  std::vector<CredentialReference> references;
  std::string sealed;  ///< The encrypted value. It is empty in the projections.
  std::optional<Instant> changed_at;
  bool is_deleted = false;

  [[nodiscard]] bool exists() const { return !name.empty() && !is_deleted; }
  [[nodiscard]] Secret deleted() const {
    return {.id = id, .tenant = tenant, .name = name, .created_at = created_at, .is_deleted = true};
  }
};
BOOST_DESCRIBE_STRUCT(Secret, (),
                      (id, tenant, name, public_id, is_randomized, created_at, current, references,
                       sealed, changed_at, is_deleted))

/// Names that differ only in case name the same secret, since E2B puts them in lower case.
std::string folded_secret_name(std::string_view name);
std::string stream_of(const Secret& secret);
void evolve(Secret& secret, const Secret::Fact& fact, Instant at);

/// What a guest holds in place of a value. It opens nothing by itself, and it depends on nothing
/// else, so it holds in every copy of a guest's memory.
std::string placeholder_of(const std::string& tenant, const std::string& name);

}  // namespace airlock
