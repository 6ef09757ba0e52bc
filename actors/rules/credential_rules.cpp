#include "actors/rules/credential_rules.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/suggestion.hpp"

namespace airlock {
namespace {

using HostList = std::vector<Destination>;

/// Whatever their ports.
bool includes_host(const Destination& wide, const Destination& narrow) {
  return wide.value == narrow.value || (narrow.is_name() && wide.covers_name(narrow.value));
}

std::optional<Destination> common_host(const Destination& one, const Destination& other) {
  if (!includes_host(one, other) && !includes_host(other, one)) return std::nullopt;
  Destination common = includes_host(one, other) ? other : one;
  common.ports = one.ports.empty() ? other.ports : one.ports;
  const bool has_ports = !common.ports.empty();
  std::erase_if(common.ports, [&](int port) { return !other.covers_port(port); });
  return has_ports && common.ports.empty() ? std::nullopt : std::optional(std::move(common));
}

HostList common_hosts(const HostList& some, const HostList& others) {
  HostList common;
  for (const Destination& one : some) {
    for (const Destination& other : others) {
      const std::optional<Destination> host = common_host(one, other);
      if (host && std::ranges::count(common, *host) == 0) common.push_back(*host);
    }
  }
  return common;
}

HostList hosts_of(const AttachedSecret& attached, const OpenSecret& open) {
  const HostList& bound = open.secret.current.binding.hosts;
  return attached.hosts.empty() ? bound : common_hosts(attached.hosts, bound);
}

/// Those of `hosts` that may get the secret in `header`.
HostList within_binding(const HostList& hosts, const std::string& header, const OpenSecret& open) {
  const SecretBinding& binding = open.secret.current.binding;
  return header == binding.header ? common_hosts(hosts, binding.hosts) : HostList{};
}

bool is_unbound(const OpenSecret& open) { return open.secret.current.binding.hosts.empty(); }

/// A value such as `Bearer TOKEN` can also be echoed without its scheme.
std::vector<std::string> parts_to_hide(const std::string& value) {
  constexpr std::size_t token_bytes_min = 8;
  const std::size_t space = value.find(' ');
  if (space == std::string::npos || value.size() - space <= token_bytes_min) return {value};
  return {value, value.substr(space + 1)};
}

/// A piece of an E2B header's value: plain text, or one placeholder.
struct ValuePiece {
  std::string text;
  bool is_placeholder = false;
  const OpenSecret* secret = nullptr;
};

const OpenSecret* secret_in_placeholder(const TenantSecrets& secrets, const std::string& text) {
  const std::string folded = folded_secret_name(text);
  for (const auto& [name, open] : secrets) {
    if (open.e2b_placeholder == folded) return &open;
  }
  return nullptr;
}

std::vector<ValuePiece> pieces_of(std::string_view value, const TenantSecrets& secrets) {
  std::vector<ValuePiece> pieces;
  for (;;) {
    const std::size_t start = value.find(e2b_placeholder_start);
    const std::size_t end = value.find('}', start);
    if (end == std::string_view::npos) break;
    const std::string placeholder(value.substr(start, end + 1 - start));
    pieces.push_back({std::string(value.substr(0, start))});
    pieces.push_back({placeholder, true, secret_in_placeholder(secrets, placeholder)});
    value.remove_prefix(end + 1);
  }
  pieces.push_back({std::string(value)});
  return pieces;
}

/// By name in lower case.
std::map<std::string, std::string> headers_set_by(const HeaderRules& rules) {
  std::map<std::string, std::string> headers;
  for (const auto& transform : rules.transforms) {
    for (const auto& [name, value] : transform)
      headers[boost::to_lower_copy(name, std::locale::classic())] = value;
  }
  return headers;
}

void add_for_hosts(GatewayConfig& config, const HostList& hosts, Credential credential) {
  for (const Destination& host : hosts) {
    const auto includes = [&](const Destination& wide) { return includes_host(wide, host); };
    if (std::ranges::any_of(credential.except_hosts, includes)) continue;
    credential.host = host;
    config.credentials.push_back(credential);
  }
}

void add_attached(GatewayConfig& config, const AttachedSecret& attached, const OpenSecret& open) {
  const HostList hosts = hosts_of(attached, open);
  // An allow that prevailed would undo a deny.
  if (NetworkPolicy& policy = config.policy; !policy.allows_by_default && !policy.allow_prevails)
    policy.allow.insert(policy.allow.end(), hosts.begin(), hosts.end());
  if (!open.value) return;
  add_for_hosts(config, hosts,
                {.name = open.secret.name,
                 .path_prefix = attached.path_prefix,
                 .methods = attached.methods,
                 .header = open.secret.current.binding.header,
                 .injection = Injection::substitute,
                 .marker = placeholder_of(open.secret.tenant, open.secret.name),
                 .value = *open.value,
                 .secrets = parts_to_hide(*open.value)});
}

void add_credential_rule(GatewayConfig& config, const CredentialRule& rule,
                         const TenantSecrets& secrets) {
  for (const auto& [header, reference] : rule.bindings) {
    const OpenSecret* open = secret_behind(secrets, reference);
    if (open == nullptr || !open->value) continue;
    add_for_hosts(config, within_binding({rule.host}, header, *open),
                  {.name = open->secret.name,
                   .path_prefix = rule.path_prefix,
                   .methods = rule.methods,
                   .header = header,
                   .injection = Injection::overwrite,
                   .value = *open->value,
                   .secrets = parts_to_hide(*open->value)});
  }
}

// Plain text is not taken out of answers: it can be any common word, and its author can read it.
void add_header(GatewayConfig& config, Credential credential, const std::string& value,
                const TenantSecrets& secrets) {
  HostList hosts{credential.host};
  if (value.find(e2b_randomized_start) != std::string::npos) {
    credential.injection = Injection::exchange;
    credential.marker = value;
  }
  for (const auto& [text, is_placeholder, open] : pieces_of(value, secrets)) {
    if (is_placeholder && (open == nullptr || !open->value)) return;
    credential.value += is_placeholder ? *open->value : text;
    if (!is_placeholder) continue;
    if (!is_unbound(*open)) hosts = within_binding(hosts, credential.header, *open);
    credential.name += (credential.name.empty() ? "" : ",") + open->secret.name;
    std::ranges::move(parts_to_hide(*open->value), std::back_inserter(credential.secrets));
  }
  add_for_hosts(config, hosts, std::move(credential));
}

void add_header_rules(GatewayConfig& config, const std::vector<HeaderRules>& all,
                      const TenantSecrets& secrets) {
  for (const HeaderRules& rules : all) {
    Credential credential{.host = rules.host, .injection = Injection::overwrite};
    for (const HeaderRules& other : all) {
      if (&other != &rules && includes_host(rules.host, other.host))
        credential.except_hosts.push_back(other.host);
    }
    for (const auto& [header, value] : headers_set_by(rules)) {
      credential.header = header;
      add_header(config, credential, value, secrets);
    }
  }
}

[[noreturn]] void refuse_grant(const char* field, std::string message) {
  throw Failure(Errc::invalid_request, std::move(message), {{"field", field}});
}

void require_bound(const char* field, const OpenSecret& open) {
  if (!is_unbound(open)) return;
  refuse_grant(field, fmt::format("the secret {0} has no hosts, so only E2B's rules can use it; "
                                  "bind it with `airlock secret set {0} --host HOST`",
                                  open.secret.name));
}

void require_narrower(const char* field, const Destination& host, const std::string& header,
                      const OpenSecret& open) {
  const SecretBinding& binding = open.secret.current.binding;
  const auto permits = [&](const Destination& bound) {
    return includes_host(bound, host) && common_host(bound, host);
  };
  if (header == binding.header && std::ranges::any_of(binding.hosts, permits)) return;
  std::vector<std::string> hosts;
  std::ranges::transform(binding.hosts, std::back_inserter(hosts), spelling_of);
  refuse_grant(field, fmt::format("the secret {} is bound to the header {} at {}, and a rule "
                                  "cannot widen that to {} at {}",
                                  open.secret.name, binding.header, fmt::join(hosts, ", "), header,
                                  spelling_of(host)));
}

void require_attachable(const AttachedSecret& attached, const TenantSecrets& secrets) {
  const OpenSecret* open = secret_named(secrets, attached.name);
  if (open == nullptr) {
    std::vector<std::string> names;
    for (const auto& [folded, other] : secrets) names.push_back(other.secret.name);
    const std::optional<std::string> meant = closest_name(attached.name, names);
    refuse_grant("secrets", "there is no secret " + attached.name +
                                (meant ? "; did you mean " + *meant + '?'
                                       : "; make it with `airlock secret set`"));
  }
  require_bound("secrets", *open);
  if (!open->value) {
    throw Failure(Errc::failed_precondition,
                  "the value of the secret " + attached.name + " cannot be read; set it again");
  }
  for (const Destination& host : attached.hosts)
    require_narrower("secrets", host, open->secret.current.binding.header, *open);
}

void require_referable(const CredentialRule& rule, const TenantSecrets& secrets) {
  constexpr const char* field = "network_policy.network_credential_rules";
  for (const auto& [header, reference] : rule.bindings) {
    const OpenSecret* open = secret_behind(secrets, reference);
    if (open == nullptr) refuse_grant(field, "there is no credential reference " + reference);
    require_bound(field, *open);
    require_narrower(field, rule.host, header, *open);
  }
}

void require_fillable(const HeaderRules& rules, const TenantSecrets& secrets) {
  for (const auto& [header, value] : headers_set_by(rules)) {
    for (const ValuePiece& piece : pieces_of(value, secrets)) {
      if (piece.secret != nullptr && !is_unbound(*piece.secret))
        require_narrower("rules", rules.host, header, *piece.secret);
    }
  }
}

}  // namespace

const OpenSecret* secret_named(const TenantSecrets& secrets, std::string_view name) {
  const auto found = secrets.find(folded_secret_name(name));
  return found == secrets.end() ? nullptr : &found->second;
}

const OpenSecret* secret_behind(const TenantSecrets& secrets, const std::string& reference) {
  for (const auto& [name, open] : secrets) {
    if (std::ranges::count(open.secret.references, reference, &CredentialReference::id) > 0)
      return &open;
  }
  return nullptr;
}

GatewayConfig resolve_gateway(const NetworkGrant& grant, const PrivateNetwork* private_part,
                              const TenantSecrets& secrets) {
  GatewayConfig config{grant.policy};
  NetworkPolicy& policy = config.policy;
  for (const EgressProfile& profile : grant.profiles) {
    if (!policy.allow_prevails) std::ranges::copy(profile.allow, std::back_inserter(policy.allow));
    std::ranges::copy(profile.interception_exemptions,
                      std::back_inserter(policy.interception_exemptions));
  }
  for (const AttachedSecret& attached : grant.attached) {
    if (const OpenSecret* open = secret_named(secrets, attached.name))
      add_attached(config, attached, *open);
  }
  for (const CredentialRule& rule : grant.policy.credential_rules)
    add_credential_rule(config, rule, secrets);
  config.refuses_all = policy.private_part && private_part == nullptr;
  if (private_part != nullptr) {
    add_header_rules(config, private_part->rules, secrets);
    config.proxy = private_part->proxy;
  }
  return config;
}

void require_resolvable(const NetworkGrant& grant, const PrivateNetwork* private_part,
                        const TenantSecrets& secrets) {
  for (const AttachedSecret& attached : grant.attached) require_attachable(attached, secrets);
  for (const CredentialRule& rule : grant.policy.credential_rules) require_referable(rule, secrets);
  if (private_part != nullptr) {
    for (const HeaderRules& rules : private_part->rules) require_fillable(rules, secrets);
  }
  require_intercepted(resolve_gateway(grant, private_part, secrets));
}

void require_intercepted(const GatewayConfig& config) {
  for (const Credential& credential : config.credentials) {
    const HostList exempt = common_hosts({credential.host}, config.policy.interception_exemptions);
    if (exempt.empty()) continue;
    refuse_grant("network_policy.tls_interception_exemptions",
                 exempt.front().value + " is exempt from TLS interception, so it cannot be given " +
                     "a credential; drop the exemption, or narrow the credential's hosts");
  }
}

}  // namespace airlock
