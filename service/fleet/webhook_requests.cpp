#include "service/fleet/webhook_requests.hpp"

#include <fmt/core.h>

#include "base/crypto.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/fleet/webhook_senders.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"

namespace airlock {

std::vector<WebhookView> WebhookRequests::list(const Caller& caller) const {
  std::vector<WebhookView> views;
  for (const Webhook& webhook : tenants_.settings_of(caller.tenant).webhooks)
    views.push_back({webhook, senders_.has_ended(webhook), senders_.failure_of(webhook.id)});
  return views;
}

Task<Webhook> WebhookRequests::add(Caller caller, std::string scoped_key, std::string url,
                                   Webhook wanted) const {
  const Services& services = context_.services;
  require_upgraded_nodes(services, "webhooks");
  tenants_.require_known_limits(caller.tenant);
  wanted.id = services.new_id(id_prefix::webhook);
  wanted.origin = co_await senders_.require_reachable(url);
  wanted.sealed_url = senders_.seal_url(wanted.id, url);
  wanted.created_by = caller.cause.principal;
  wanted.created_at = services.runtime.clock.now();
  // Only the token that made a webhook can learn its secret again, by repeating the request.
  wanted.key = context_.gate.stream_of(caller.tenant, wanted.created_by + '\n' + scoped_key);

  Webhook made;
  co_await tenants_.update(caller.cause, caller.tenant, [&](Tenant& tenant) {
    const auto known = std::ranges::find(tenant.webhooks, wanted.key, &Webhook::key);
    made = known != tenant.webhooks.end() ? *known : tenant.webhooks.emplace_back(wanted);
    if (senders_.url_of(made) != url || made.types != wanted.types || made.labels != wanted.labels)
      throw Failure(Errc::idempotency_conflict, "this key was used for a different request");
    if (tenant.webhooks.size() > webhooks_max) {
      throw Failure(Errc::quota_exceeded,
                    fmt::format("a tenant may have {} webhooks; remove one", webhooks_max));
    }
  });
  co_return made;
}

Task<void> WebhookRequests::remove(Caller caller, std::string id) const {
  co_await tenants_.update(caller.cause, caller.tenant, [&](Tenant& tenant) {
    if (std::erase_if(tenant.webhooks, [&](const Webhook& one) { return one.id == id; }) == 0)
      throw Failure(Errc::not_found, "there is no webhook " + id);
  });
}

std::string WebhookRequests::secret_of(const Webhook& webhook) const {
  return "whsec_" + to_base64(senders_.signing_key_of(webhook));
}

}  // namespace airlock
