#pragma once

#include "base/clock.hpp"
#include "base/curl_client.hpp"
#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

struct EtcdSettings {
  std::vector<std::string> urls;  ///< Of the members, with no path.
  TlsFiles tls;
  std::string user;  ///< Empty: etcd asks for none.
  std::string password;
};

/// Talks to etcd through its JSON gateway, using one etcd member until that member fails.
class EtcdCoordinator final : public Coordinator {
 public:
  EtcdCoordinator(const Runtime& runtime, EtcdSettings settings);

  Task<Outcome> take(Step step) override;
  Task<LeaseId> grant_lease(std::chrono::seconds length) override;
  Task<bool> renew_lease(LeaseId lease) override;
  Task<std::vector<Entry>> next_changes(std::string prefix, Revision revision) override;

 private:
  struct Watch {
    std::unique_ptr<CurlCall> call;
    std::size_t member = 0;
    std::uint64_t failures_before = 0;
    Revision delivered = 0;
    int quiet_waits = 0;
    bool is_broken = false;
  };

  [[nodiscard]] CurlRequest request_to(std::size_t member, const std::string& path,
                                       std::string body) const;
  void note_failure_of(std::size_t member);
  Task<Json> call(std::string path, Json message, bool may_repeat, Duration timeout);
  Task<Json> call_members(std::string path, Json message, bool may_repeat, Duration timeout);
  /// Does nothing if there is a token, or no user.
  Task<void> sign_in();
  Task<Watch> open_watch(std::string prefix, Revision revision);
  Task<std::optional<Json>> next_result(Watch& watch, Duration timeout);

  Runtime runtime_;
  std::vector<std::string> urls_;
  std::string user_;
  std::string password_;
  std::string token_;
  Semaphore signing_in_;
  CurlClient client_;
  Semaphore steps_;  ///< Limits concurrent transactions. Leases and watches bypass it.
  std::size_t preferred_ = 0;
  std::uint64_t failures_ = 0;
  Duration renewal_timeout_;
  std::map<std::string, Watch> idle_watches_;  ///< By prefix, between two calls.
};

}  // namespace airlock::cluster
