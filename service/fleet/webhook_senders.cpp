#include "service/fleet/webhook_senders.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "base/concurrency.hpp"
#include "base/crypto.hpp"
#include "base/sealing.hpp"
#include "network/dialer.hpp"
#include "service/access/access_records.hpp"
#include "service/internals.hpp"

namespace airlock {
namespace {

constexpr std::size_t webhook_lanes = 8;
constexpr Duration webhook_timeout = std::chrono::seconds(15);
constexpr Duration webhook_pause_min = std::chrono::seconds(1);
constexpr Duration webhook_pause_max = std::chrono::minutes(5);
constexpr Duration position_storing_delay = std::chrono::seconds(5);
// A node hears of a new webhook a moment after it was made, so it looks this many events back.
constexpr std::uint64_t new_webhook_lookback = 100'000;

std::string position_key(const std::string& id) { return "webhook/" + id; }

UrlParts parts_of_webhook(const std::string& url) {
  const std::optional<UrlParts> parts = parse_http_url(url);
  if (parts) return *parts;
  throw Failure(Errc::invalid_request, "url must be an http or https URL", {{"field", "url"}});
}

}  // namespace

WebhookSenders::WebhookSenders(const Services& services, const FleetEvents& events, Dialer& dialer,
                               KeyValueStore& store, Executor log_executor,
                               std::string_view server_key)
    : services_(services),
      events_(events),
      dialer_(dialer),
      store_(store),
      log_executor_(std::move(log_executor)),
      key_(hmac_sha256(server_key, "webhooks")),
      sender_ended_(services.runtime.io) {}

void WebhookSenders::start() {
  is_started_ = true;
  for (const auto& [name, tenant] : services_.tenants.all()) {
    for (const Webhook& webhook : tenant.webhooks) start_sender(name, webhook, false);
  }
}

void WebhookSenders::observe(const Tenant& tenant) {
  if (!is_started_) return;
  for (auto& [id, sender] : senders_) {
    if (sender.tenant != tenant.name || tenant.has_webhook(id)) continue;
    sender.is_wanted = false;
    sender.unwanted.notify();
  }
  for (const Webhook& webhook : tenant.webhooks) {
    if (!senders_.contains(webhook.id)) start_sender(tenant.name, webhook, true);
  }
}

Task<void> WebhookSenders::stop() {
  is_started_ = false;
  for (auto& [id, sender] : senders_) {
    sender.is_wanted = false;
    sender.unwanted.notify();
  }
  co_await sender_ended_.until([this] { return senders_.empty(); });
  client_.reset();
  co_await store_positions();
}

void WebhookSenders::start_sender(const std::string& tenant, const Webhook& webhook, bool is_new) {
  if (!client_) {
    const char* authority =
        std::getenv("SSL_CERT_FILE");  // NOLINT(concurrency-mt-unsafe): nobody changes it.
    client_.emplace(services_.runtime.io, CurlSettings{{authority != nullptr ? authority : ""}});
  }
  senders_.emplace(
      webhook.id,
      Sender{.tenant = tenant, .webhook = webhook, .unwanted = Condition(services_.runtime.io)});
  spawn(services_.runtime.io, run(webhook.id, is_new));
}

Task<void> WebhookSenders::run(std::string id, bool is_new) {
  Sender& sender = senders_.at(id);
  const auto keep_following = [&]() -> Task<void> {
    while (const std::optional<Error> error = co_await error_from(follow_log(sender, is_new))) {
      if (!sender.is_wanted) co_return;
      spdlog::warn("{} will be tried again: {}", id, error->message);
      co_await services_.runtime.clock.sleep(retry_delay);
    }
  };
  co_await error_from(either(keep_following(), sender.until_unwanted()));
  if (!services_.tenants.settings_of(sender.tenant).has_webhook(id))
    note_position(id, std::nullopt);
  senders_.erase(id);
  sender_ended_.notify();
}

Task<void> WebhookSenders::follow_log(Sender& sender, bool is_new) {
  const Webhook& webhook = sender.webhook;
  const FleetEventFilter filter{sender.tenant, webhook.types, webhook.labels, webhook.created_at};
  std::uint64_t position = co_await services_.on_pool([&]() -> std::uint64_t {
    if (const auto stored = store_.get(position_key(webhook.id))) return decode_ordinal(*stored);
    const std::uint64_t last = services_.log.last_position();
    return is_new ? last - std::min(last, new_webhook_lookback) : 0;
  });
  for (;;) {
    const FleetEventPage page = co_await events_.await_on_this_node(filter, position);
    co_await send_page(sender, page);
    if (!sender.is_wanted) co_return;
    position = page.position;
    note_position(webhook.id, encode_ordinal(position));
  }
}

void WebhookSenders::note_position(const std::string& id, std::optional<std::string> position) {
  if (unstored_positions_.empty()) {
    storing_ = services_.runtime.clock.after(
        position_storing_delay, [this] { spawn(services_.runtime.io, store_positions()); });
  }
  unstored_positions_[position_key(id)] = std::move(position);
}

Task<void> WebhookSenders::store_positions() {
  const Changes positions = std::exchange(unstored_positions_, {});
  if (positions.empty()) co_return;
  if (const auto error =
          co_await error_from(blocking(log_executor_, [&] { store_.write(positions); })))
    spdlog::warn("cannot note how far the webhooks have come: {}", error->message);
}

Task<void> WebhookSenders::send_page(Sender& sender, FleetEventPage page) {
  std::vector<std::string> sandboxes;
  for (const FleetEvent& event : page.events) {
    if (std::ranges::count(sandboxes, event.sandbox) == 0) sandboxes.push_back(event.sandbox);
  }
  // A cancellation does not reach the lanes.
  co_await for_each_concurrently(sandboxes.size(), webhook_lanes, [&](std::size_t index) {
    return either(send_in_order(sender, page, sandboxes[index]), sender.until_unwanted());
  });
}

Task<void> WebhookSenders::send_in_order(Sender& sender, const FleetEventPage& page,
                                         std::string sandbox) {
  for (const FleetEvent& event : page.events) {
    if (event.sandbox == sandbox && sender.is_wanted) co_await send_until_taken(sender, event);
  }
}

Task<void> WebhookSenders::send_until_taken(Sender& sender, const FleetEvent& event) {
  Duration pause = webhook_pause_min;
  for (std::size_t attempt = 0;; ++attempt, pause = std::min(2 * pause, webhook_pause_max)) {
    const std::optional<Error> error =
        co_await error_from(send_once(sender.webhook, event, attempt));
    if (!error) break;
    sender.failures[event.sandbox] = error->message;
    co_await services_.runtime.clock.sleep(pause);
  }
  sender.failures.erase(event.sandbox);
}

Task<void> WebhookSenders::send_once(const Webhook& webhook, const FleetEvent& event,
                                     std::size_t attempt) {
  const std::optional<std::string> url = url_of(webhook);
  if (!url) throw Failure(Errc::failed_precondition, "the server's key has been replaced");
  if (has_ended(webhook)) throw Failure(Errc::unauthorized, "the token that made it has ended");
  // The request goes to the very address that was checked, whatever the name means by then.
  const UrlParts parts = parts_of_webhook(*url);
  const std::vector<Address> addresses = co_await dialer_.require_public(parts.host, parts.port);
  const std::int64_t now =
      std::chrono::floor<std::chrono::seconds>(services_.runtime.clock.now().time_since_epoch())
          .count();
  const std::string signature =
      hmac_sha256(signing_key_of(webhook), fmt::format("{}.{}.{}", event.id, now, event.text));
  CurlRequest request{
      .method = "POST",
      .url = *url,
      .headers = {"Content-Type: application/json", "User-Agent: Airlock",
                  "Expect:", "webhook-id: " + event.id, fmt::format("webhook-timestamp: {}", now),
                  "webhook-signature: v1," + to_base64(signature)},
      .body = event.text,
      .timeout = webhook_timeout,
      .connect_timeout = webhook_timeout,
      .wants_only_status = true,
      .address = addresses[attempt % addresses.size()].to_string()};
  if (const std::optional<UpstreamProxy>& proxy = dialer_.proxy())
    request.tunnel = {proxy->host, proxy->port, proxy->authorization};
  const CurlReply reply = co_await client_->send(std::move(request));
  if (!reply.failure.empty()) throw Failure(Errc::service_unavailable, reply.failure);
  if (reply.status / 100 != 2)
    throw Failure(Errc::service_unavailable, fmt::format("it answered with {}", reply.status));
}

Task<std::string> WebhookSenders::require_reachable(std::string url) const {
  const UrlParts parts = parts_of_webhook(url);
  co_await dialer_.require_public(parts.host, parts.port);
  co_return parts.origin;
}

std::string WebhookSenders::seal_url(const std::string& id, const std::string& url) const {
  return seal(hmac_sha256(key_, "url"), id, url);
}

std::optional<std::string> WebhookSenders::url_of(const Webhook& webhook) const {
  return unseal(hmac_sha256(key_, "url"), webhook.id, webhook.sealed_url);
}

std::string WebhookSenders::signing_key_of(const Webhook& webhook) const {
  return hmac_sha256(key_, webhook.id);
}

bool WebhookSenders::has_ended(const Webhook& webhook) const {
  return services_.access.tokens().has_ended(webhook.created_by, webhook.created_at);
}

std::optional<std::string> WebhookSenders::failure_of(const std::string& id) const {
  const auto found = senders_.find(id);
  if (found == senders_.end() || found->second.failures.empty()) return std::nullopt;
  return found->second.failures.begin()->second;
}

}  // namespace airlock
