#pragma once

#include "base/curl_client.hpp"
#include "events/access.hpp"
#include "service/fleet/fleet_events.hpp"

namespace airlock {

class Dialer;
class KeyValueStore;

/// Sends the events of this node's log to every webhook, at least once, and in order for each
/// sandbox. The store has how far each webhook has come. For the I/O thread only.
class WebhookSenders {
 public:
  WebhookSenders(const Services& services, const FleetEvents& events, Dialer& dialer,
                 KeyValueStore& store, Executor log_executor, std::string_view server_key);

  void start();
  /// Starts and stops senders, to match the tenant's webhooks.
  void observe(const Tenant& tenant);
  Task<void> stop();

  /// Throws unless a guest could be allowed to reach the URL's host. Returns the URL's origin.
  Task<std::string> require_reachable(std::string url) const;
  [[nodiscard]] std::string seal_url(const std::string& id, const std::string& url) const;
  /// Empty if the server's key has been replaced.
  [[nodiscard]] std::optional<std::string> url_of(const Webhook& webhook) const;
  [[nodiscard]] std::string signing_key_of(const Webhook& webhook) const;
  [[nodiscard]] bool has_ended(const Webhook& webhook) const;
  [[nodiscard]] std::optional<std::string> failure_of(const std::string& id) const;

 private:
  struct Sender {
    std::string tenant;
    Webhook webhook;
    std::map<std::string, std::string> failures;  ///< By sandbox.
    bool is_wanted = true;
    Condition unwanted;

    Task<void> until_unwanted() {
      return unwanted.until([this] { return !is_wanted; });
    }
  };

  void start_sender(const std::string& tenant, const Webhook& webhook, bool is_new);
  Task<void> run(std::string id, bool is_new);
  Task<void> follow_log(Sender& sender, bool is_new);
  Task<void> send_page(Sender& sender, FleetEventPage page);
  Task<void> send_in_order(Sender& sender, const FleetEventPage& page, std::string sandbox);
  Task<void> send_until_taken(Sender& sender, const FleetEvent& event);
  Task<void> send_once(const Webhook& webhook, const FleetEvent& event, std::size_t attempt);
  void note_position(const std::string& id, std::optional<std::string> position);
  Task<void> store_positions();

  const Services& services_;
  const FleetEvents& events_;
  Dialer& dialer_;
  KeyValueStore& store_;
  Executor log_executor_;
  std::string key_;
  bool is_started_ = false;
  std::optional<CurlClient> client_;  ///< It has a thread, so it is made for the first webhook.
  std::map<std::string, Sender> senders_;
  Condition sender_ended_;
  /// All go into one write now and then. After a crash, the events since then are sent again.
  std::map<std::string, std::optional<std::string>, std::less<>> unstored_positions_;
  Alarm storing_;
};

}  // namespace airlock
