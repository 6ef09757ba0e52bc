#pragma once

#include "events/event.hpp"
#include "events/volume.hpp"

/// Who may use a server. A tenant's events form one chain with those of its tokens, templates
/// and pools. That chain is never removed.
namespace airlock {

/// The tenant whose administrators are the server's operators. It exists without an event.
inline constexpr const char* default_tenant = "default";

inline constexpr std::string_view tenant_stream_prefix = "ten_";

/// The id of the tenant's stream, and of its chain.
inline std::string tenant_stream(std::string_view name) {
  return std::string(tenant_stream_prefix).append(name);
}

/// Each role may do all that the roles before it may.
BOOST_DEFINE_ENUM_CLASS(Role, auditor, member, administrator)

/// An empty field means no limit.
struct TenantLimits {
  std::optional<std::int64_t> sandboxes;   ///< In any state.
  std::optional<std::int64_t> memory_mib;  ///< Total of its sandboxes that have a VM.
  std::optional<std::int64_t> requests_per_second;
  std::optional<std::int64_t> disk_mib;  ///< On each node.
};
BOOST_DESCRIBE_STRUCT(TenantLimits, (), (sandboxes, memory_mib, requests_per_second, disk_mib))

struct TenantCreated {
  static constexpr std::string_view type = "tenant.created";
  std::string name;
};
BOOST_DESCRIBE_STRUCT(TenantCreated, (), (name))

struct TenantLimitsSet {
  static constexpr std::string_view type = "tenant.limits_set";
  std::string name;
  TenantLimits limits;
};
BOOST_DESCRIBE_STRUCT(TenantLimitsSet, (), (name, limits))

struct TenantDefaultsSet {
  static constexpr std::string_view type = "tenant.defaults_set";
  std::string name;
  bool takes_steps = false;
  bool records_input = false;
};
BOOST_DESCRIBE_STRUCT(TenantDefaultsSet, (), (name, takes_steps, records_input))

/// Where a tenant's events are sent. Its signing secret is derived from its id.
struct Webhook {
  std::string id;
  std::string origin;              ///< The URL's scheme, host and port.
  std::string sealed_url;          ///< Encrypted, since a path or a query often holds a credential.
  std::vector<std::string> types;  ///< Empty: all.
  std::map<std::string, std::string> labels;
  std::string created_by;  ///< It ends with that token.
  Instant created_at;
  std::string key;  ///< A keyed hash of the idempotency key that made it.
};
BOOST_DESCRIBE_STRUCT(Webhook, (),
                      (id, origin, sealed_url, types, labels, created_by, created_at, key))

struct WebhookAdded {
  static constexpr std::string_view type = "tenant.webhook_added";
  std::string name;
  Webhook webhook;
};
BOOST_DESCRIBE_STRUCT(WebhookAdded, (), (name, webhook))

struct WebhookRemoved {
  static constexpr std::string_view type = "tenant.webhook_removed";
  std::string name;
  std::string webhook;
};
BOOST_DESCRIBE_STRUCT(WebhookRemoved, (), (name, webhook))

struct VolumeAdded {
  static constexpr std::string_view type = "tenant.volume_added";
  std::string name;
  Volume volume;
};
BOOST_DESCRIBE_STRUCT(VolumeAdded, (), (name, volume))

struct VolumeRemoved {
  static constexpr std::string_view type = "tenant.volume_removed";
  std::string name;
  std::string volume;
};
BOOST_DESCRIBE_STRUCT(VolumeRemoved, (), (name, volume))

/// A cluster keeps it in etcd too, so its field names are a stored format.
struct Tenant {
  using Fact = std::variant<TenantCreated, TenantLimitsSet, TenantDefaultsSet, WebhookAdded,
                            WebhookRemoved, VolumeAdded, VolumeRemoved>;

  std::string id;
  std::string name;
  TenantLimits limits;
  std::optional<Instant> changed_at;
  bool takes_steps = false;  ///< For sandboxes whose create and template do not say.
  bool records_input = false;
  std::vector<Webhook> webhooks;
  std::vector<Volume> volumes;

  [[nodiscard]] bool exists() const { return !name.empty(); }
  [[nodiscard]] bool has_webhook(const std::string& wanted) const {
    return std::ranges::count(webhooks, wanted, &Webhook::id) != 0;
  }
  /// By its id or its name. Null if there is none.
  [[nodiscard]] const Volume* volume(std::string_view wanted) const;
};
BOOST_DESCRIBE_STRUCT(Tenant, (),
                      (id, name, limits, changed_at, takes_steps, records_input, webhooks, volumes))

/// `first` is derived from the data directory's key, `given` comes from a file and is never stored,
/// and `console` is what a browser gets for a link.
BOOST_DEFINE_ENUM_CLASS(TokenKind, ordinary, first, given, console)

/// The first token, until that is rotated. It has no events before then.
inline constexpr const char* original_token_id = "tok_00000000-0000-7000-8000-000000000000";
inline constexpr const char* original_token_principal = "administrator";
inline constexpr const char* given_token_id = "administrator/file";

/// In token events, `token` is the principal, so that a reader of the log sees the token's name.
struct TokenCreated {
  static constexpr std::string_view type = "token.created";
  std::string token;
  std::string tenant;
  Role role{};
  TokenKind kind{};
  std::optional<std::string> name;
  std::string sha256;
  std::optional<Instant> expires_at;
};
BOOST_DESCRIBE_STRUCT(TokenCreated, (), (token, tenant, role, kind, name, sha256, expires_at))

struct TokenRevoked {
  static constexpr std::string_view type = "token.revoked";
  std::string token;
};
BOOST_DESCRIBE_STRUCT(TokenRevoked, (), (token))

/// Revokes all tokens descended from `token`. They get no events, so none can be missed.
struct DescendantsRevoked {
  static constexpr std::string_view type = "token.descendants_revoked";
  std::string token;
};
BOOST_DESCRIBE_STRUCT(DescendantsRevoked, (), (token))

/// A cluster keeps it in etcd too, so its field names are a stored format.
struct ApiToken {
  using Fact = std::variant<TokenCreated, TokenRevoked, DescendantsRevoked>;

  std::string id;
  std::string tenant;
  Role role{};
  TokenKind kind{};
  std::optional<std::string> name;
  std::string sha256;  ///< Of its secret, in hex.
  std::string created_by;
  Instant created_at;
  std::optional<Instant> expires_at;
  std::optional<std::string> revoked_by;
  std::optional<Instant> revoked_at;
  std::optional<std::string> descendants_revoked_by;
  std::optional<Instant> descendants_revoked_at;
  std::string request_id;  ///< Of its latest change.

  [[nodiscard]] bool exists() const { return !tenant.empty(); }

  /// The name by which events refer to the token.
  [[nodiscard]] std::string principal() const {
    if (id == original_token_id) return original_token_principal;
    return name ? *name + '/' + id : id;
  }
  [[nodiscard]] bool is_operators() const {
    return role == Role::administrator && tenant == default_tenant;
  }
  /// The server's own tokens are not listed, and cannot be revoked as others are.
  [[nodiscard]] bool is_listed() const {
    return kind == TokenKind::ordinary || kind == TokenKind::console;
  }
};
BOOST_DESCRIBE_STRUCT(ApiToken, (),
                      (id, tenant, role, kind, name, sha256, created_by, created_at, expires_at,
                       revoked_by, revoked_at, descendants_revoked_by, descendants_revoked_at,
                       request_id))

inline std::string stream_of(const Tenant& tenant) { return tenant_stream(tenant.name); }
inline std::string stream_of(const ApiToken& token) { return token.id; }

void evolve(Tenant& tenant, const Tenant::Fact& fact, Instant at);
void evolve(ApiToken& token, const ApiToken::Fact& fact, Instant at);
void attribute(ApiToken& token, const ApiToken::Fact& fact, const Cause& cause);

/// Derives the secret of a token of the kind `first`. One secret reveals nothing about the next.
std::string first_token_secret(std::string_view key, std::string_view id);

}  // namespace airlock
