#pragma once

#include "base/clock.hpp"
#include "base/curl_client.hpp"
#include "cluster/clients/aws_key_source.hpp"

namespace airlock::cluster {

/// Fetches a key from its source, and another before that expires. For the I/O thread only.
class AwsKeys {
 public:
  AwsKeys(const Runtime& runtime, AwsKeySource source, std::string authority_file);

  /// Throws `service_unavailable` if it has no key that is still good, and can get none.
  Task<AwsKey> current();

  /// For a key that has been refused. The source is soon asked again.
  void distrust();

 private:
  Task<void> renew();
  static Task<AwsKey> fetch(AwsKey fixed);
  Task<AwsKey> fetch(AwsWebIdentity identity);
  Task<AwsKey> fetch(AwsProfile profile);
  Task<AwsKey> fetch(AwsContainerAgent agent);
  Task<AwsKey> fetch(AwsInstanceRole role);
  Task<std::string> ask(CurlRequest request);
  Task<std::string> read_token(Path file);
  [[nodiscard]] bool has_good_key() const;

  Runtime runtime_;
  AwsKeySource source_;
  CurlClient client_;
  Semaphore renewing_;
  std::optional<AwsKey> key_;
  std::optional<Error> trouble_;  ///< Of the latest try.
  Instant renew_at_;
  Instant tried_at_;  ///< When the latest try ended.
  std::uint64_t tries_ = 0;
};

}  // namespace airlock::cluster
