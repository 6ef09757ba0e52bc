#include "service/secrets/secret_requests.hpp"

#include <fmt/format.h>

#include "actors/runners/sandbox_network.hpp"
#include "actors/runners/vault.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/secrets/vault_store.hpp"

namespace airlock {
namespace {

constexpr std::size_t secret_name_bytes_max = 128;

void require_secret_value(const std::string& value) {
  const auto is_control = [](unsigned char byte) { return byte < ' ' || byte == 0x7f; };
  std::string fault;
  if (value.empty()) {
    fault = "is empty";
  } else if (value.size() > SecretRequests::value_bytes_max) {
    fault = fmt::format("has more than {} bytes", SecretRequests::value_bytes_max);
  } else if (std::ranges::any_of(value, is_control)) {
    fault = "has a line break or another control character, which no header can hold";
  } else if (value.starts_with(' ') || value.ends_with(' ')) {
    fault = "starts or ends with a space, which no header can hold";
  }
  if (!fault.empty())
    throw Failure(Errc::invalid_request, "the value " + fault, {{"field", "value"}});
}

SecretView view_of_secret(const OpenSecret& open) {
  SecretView view{open.secret, open.value.has_value(), open.metadata, open.e2b_placeholder};
  view.secret.sealed.clear();
  return view;
}

const OpenSecret& existing_secret(const TenantSecrets& secrets, const std::string& name) {
  if (const OpenSecret* named = secret_named(secrets, name)) return *named;
  for (const auto& [folded, open] : secrets) {
    if (open.secret.public_id == name) return open;
  }
  throw Failure(Errc::not_found, "there is no secret " + name.substr(0, secret_name_bytes_max));
}

const OpenSecret& referenced_secret(const TenantSecrets& secrets, const std::string& reference) {
  if (const OpenSecret* open = secret_behind(secrets, reference)) return *open;
  throw Failure(Errc::not_found, "there is no credential reference " + reference);
}

/// The id that an earlier request with the same `request_id` or key has made, if any.
std::optional<std::string> repeated_reference(const TenantSecrets& secrets, const Secret& secret,
                                              const CredentialReference& wanted) {
  std::optional<std::string> id;
  for (const auto& [name, open] : secrets) {
    for (const CredentialReference& known : open.secret.references) {
      if (known.request != wanted.request && known.key != wanted.key) continue;
      if (known.request != wanted.request || open.secret.id != secret.id) {
        throw Failure(Errc::idempotency_conflict,
                      "this request_id or idempotency key was used for a different request");
      }
      id = known.id;
    }
  }
  return id;
}

bool uses_reference(const NetworkPolicy& policy, const std::string& reference) {
  return std::ranges::any_of(policy.credential_rules, [&](const CredentialRule& rule) {
    return std::ranges::count(rule.bindings, reference, &HeaderBinding::reference) > 0;
  });
}

}  // namespace

void require_secret_name(const std::string& name) {
  const std::string folded = folded_secret_name(name);
  const bool is_well_formed =
      !name.empty() && name.size() <= secret_name_bytes_max &&
      folded.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-./+=@") ==
          std::string::npos &&
      folded.find_first_of("-.") != 0;
  // The others would be taken for an id, or for a randomized placeholder.
  if (is_well_formed && !is_id(folded, secret_id_prefix) && !folded.starts_with("v2.")) return;
  throw Failure(Errc::invalid_request,
                "a secret's name has up to 128 letters, digits and _-./+=@, and does not start "
                "with a dash, a dot or `v2.`",
                {{"field", "name"}});
}

std::vector<SecretView> SecretRequests::list(const Caller& caller) const {
  std::vector<SecretView> views;
  for (const auto& [name, open] : context_.services.vault.secrets_of(caller.tenant))
    views.push_back(view_of_secret(open));
  return views;
}

SecretView SecretRequests::get(const Caller& caller, const std::string& name) const {
  return view_of_secret(existing_secret(context_.services.vault.secrets_of(caller.tenant), name));
}

Secret SecretRequests::draft(const Caller& caller, const SecretChange& change) const {
  const Services& services = context_.services;
  const TenantSecrets& secrets = services.vault.secrets_of(caller.tenant);
  const bool must_exist = change.expect == SecretChange::Expect::present;
  const OpenSecret* known =
      must_exist ? &existing_secret(secrets, change.name) : secret_named(secrets, change.name);
  if (known != nullptr && change.expect == SecretChange::Expect::absent)
    throw Failure(Errc::conflict, "there is a secret " + change.name + " already");
  if (known == nullptr && secrets.size() >= secrets_max) {
    throw Failure(Errc::quota_exceeded,
                  fmt::format("a tenant may have {} secrets; remove one", secrets_max));
  }
  const Instant now = services.runtime.clock.now();
  Secret secret = known != nullptr ? known->secret
                                   : Secret{.tenant = caller.tenant,
                                            .public_id = services.new_id(secret_id_prefix),
                                            .is_randomized = change.is_randomized,
                                            .created_at = now};
  if (!must_exist) secret.name = change.name;
  secret.current = {secret.current.number + 1, services.new_id(""),
                    change.binding.value_or(secret.current.binding), now};
  const Json kept = known != nullptr ? known->metadata : Json::object();
  secret.sealed = services.vault.seal(secret, change.value, change.metadata.value_or(kept));
  return secret;
}

Task<SecretView> SecretRequests::set(Caller caller, SecretChange change) const {
  if (change.expect != SecretChange::Expect::present) require_secret_name(change.name);
  require_secret_value(change.value);
  require_upgraded_nodes(context_.services, "secrets");
  const Secret stored =
      co_await store_.entities().put(caller.cause, [&] { return draft(caller, change); });
  co_return get(caller, stored.name);
}

Task<void> SecretRequests::remove(Caller caller, std::string name) const {
  co_await store_.entities().put(caller.cause, [&] { return get(caller, name).secret.deleted(); });
}

Task<std::string> SecretRequests::add_reference(Caller caller, std::string name,
                                                std::string request_id,
                                                std::string scoped_key) const {
  const Services& services = context_.services;
  const CredentialReference wanted{
      services.new_id(""), context_.gate.stream_of(caller.tenant, "reference\n" + request_id),
      context_.gate.stream_of(caller.tenant, scoped_key)};
  std::optional<std::string> repeated;
  co_await store_.entities().put(caller.cause, [&] {
    const TenantSecrets& secrets = services.vault.secrets_of(caller.tenant);
    Secret secret = existing_secret(secrets, name).secret;
    repeated = repeated_reference(secrets, secret, wanted);
    if (!repeated) secret.references.push_back(wanted);
    if (secret.references.size() > references_max) {
      throw Failure(Errc::quota_exceeded,
                    fmt::format("a secret may have {} references; delete one", references_max));
    }
    return secret;
  });
  co_return repeated.value_or(wanted.id);
}

Task<void> SecretRequests::require_unused(Caller caller, std::string reference) const {
  const auto refuse = [](const std::string& user) {
    throw Failure(Errc::failed_precondition,
                  "the network policy of " + user + " has a rule with this reference");
  };
  if (const TemplateCatalog* catalog = context_.services.templates.catalog()) {
    for (const TemplateRecord* record : catalog->records_of(caller.tenant)) {
      if (record->network && uses_reference(*record->network, reference)) refuse(record->name);
    }
  }
  const SandboxFilter users{.accepts = [reference](const Sandbox& sandbox) {
    return uses_reference(policy_of(sandbox, {}), reference);
  }};
  for (std::optional<std::string> after = ""; after;) {
    const Page<Sandbox> page = co_await context_.sandboxes.list(caller, {100, *after}, users);
    if (!page.items.empty()) refuse(page.items.front().id);
    after = page.next;
  }
}

// A rule that is made with the reference meanwhile adds no credential.
Task<void> SecretRequests::remove_reference(Caller caller, std::string reference) const {
  const Vault& vault = context_.services.vault;
  referenced_secret(vault.secrets_of(caller.tenant), reference);
  co_await require_unused(caller, reference);
  co_await store_.entities().put(caller.cause, [&] {
    Secret secret = referenced_secret(vault.secrets_of(caller.tenant), reference).secret;
    std::erase_if(secret.references, [&](const auto& one) { return one.id == reference; });
    return secret;
  });
}

}  // namespace airlock
