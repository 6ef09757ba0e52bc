#pragma once

#include "events/support/json.hpp"

/// Who may use a server. Field and value names are stored formats.
namespace airlock {

/// Its administrators are the server's operators.
inline constexpr const char* default_tenant = "default";

/// Each may do all that those before it may.
BOOST_DEFINE_ENUM_CLASS(Role, auditor, member, administrator)

/// What is empty is not limited.
struct TenantLimits {
  std::optional<std::int64_t> sandboxes;   ///< In any state.
  std::optional<std::int64_t> memory_mib;  ///< Of those that have a VM.
  std::optional<std::int64_t> requests_per_second;
  std::optional<std::int64_t> disk_mib;  ///< On each node.
};
BOOST_DESCRIBE_STRUCT(TenantLimits, (), (sandboxes, memory_mib, requests_per_second, disk_mib))

struct Tenant {
  std::string name;
  TenantLimits limits;
};
BOOST_DESCRIBE_STRUCT(Tenant, (), (name, limits))

struct ApiToken {
  std::string id;
  std::string tenant;
  Role role{};
  std::optional<std::string> name;
  std::string sha256;  ///< Of its secret, in hex.
  std::string created_by;
  Instant created_at;
  std::optional<Instant> expires_at;
  std::optional<std::string> revoked_by;
  std::optional<Instant> revoked_at;

  /// As events name it.
  [[nodiscard]] std::string principal() const { return name ? *name + '/' + id : id; }
};
BOOST_DESCRIBE_STRUCT(ApiToken, (),
                      (id, tenant, role, name, sha256, created_by, created_at, expires_at,
                       revoked_by, revoked_at))

}  // namespace airlock
