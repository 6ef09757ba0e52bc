#pragma once

#include "base/async.hpp"
#include "events/selection.hpp"
#include "service/caller.hpp"
#include "service/request_context.hpp"

namespace airlock {

class TenantRequests;
class WebhookSenders;

struct WebhookView {
  Webhook webhook;
  bool has_ended = false;              ///< With the token that made it.
  std::optional<std::string> failure;  ///< Why this node's next event is not getting through.
};

/// What clients can do with their tenant's webhooks. Refusals are thrown.
class WebhookRequests {
 public:
  static constexpr std::size_t webhooks_max = 16;

  WebhookRequests(const RequestContext& context, TenantRequests& tenants, WebhookSenders& senders)
      : context_(context), tenants_(tenants), senders_(senders) {}

  [[nodiscard]] std::vector<WebhookView> list(const Caller& caller) const;
  /// Of `wanted`, it takes the types and the labels.
  Task<Webhook> add(Caller caller, std::string scoped_key, std::string url, Webhook wanted) const;
  Task<void> remove(Caller caller, std::string id) const;
  /// In the form that the libraries for Standard Webhooks take.
  [[nodiscard]] std::string secret_of(const Webhook& webhook) const;

 private:
  RequestContext context_;
  TenantRequests& tenants_;
  WebhookSenders& senders_;
};

}  // namespace airlock
