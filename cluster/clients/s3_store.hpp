#pragma once

#include "cluster/clients/aws_keys.hpp"
#include "cluster/clients/object_store.hpp"

namespace airlock::cluster {

struct S3Settings {
  std::string endpoint;  ///< A URL with no path. Empty: AWS's for the region.
  std::string bucket;
  std::string prefix;  ///< Empty, or it ends with a slash.
  std::string region;
  AwsKeySource key_source;
  bool has_bucket_in_host = false;  ///< At `endpoint`. Otherwise it begins the path.
  std::string authority_file;       ///< Empty: the system's authorities are trusted.
};

/// A bucket of S3, or of a server that speaks its protocol. Each object's SHA-256 is signed on the
/// way there, and kept in its metadata.
class S3Store final : public ObjectStore {
 public:
  S3Store(const Runtime& runtime, S3Settings settings);

  [[nodiscard]] const std::string& bucket_url() const { return bucket_url_; }

  [[nodiscard]] std::string address_of(const std::string& name) const override;
  Task<void> put(std::string name, std::string bytes) override;
  Task<std::optional<std::string>> get(std::string name) override;
  Task<std::vector<std::string>> list(std::string prefix) override;
  Task<void> remove(std::string name) override;

 private:
  [[nodiscard]] std::string url_of(const std::string& name) const;
  /// Returns a 2xx or NoSuchKey reply. Throws `service_unavailable` for any other.
  Task<CurlReply> send(CurlRequest request);
  Task<CurlReply> sign_and_send(CurlRequest request);

  Runtime runtime_;
  S3Settings settings_;
  std::string bucket_url_;
  AwsKeys keys_;
  CurlClient client_;
  Semaphore requests_;
};

}  // namespace airlock::cluster
