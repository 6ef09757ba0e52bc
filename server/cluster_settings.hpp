#pragma once

#include "cluster/clients/etcd_coordinator.hpp"
#include "cluster/clients/s3_store.hpp"
#include "cluster/node.hpp"
#include "server/options.hpp"

namespace airlock {

struct ClusterSettings {
  cluster::NodeSettings node;
  std::optional<cluster::EtcdSettings> etcd;  ///< Empty for a host that is alone.
  cluster::S3Settings s3;
  Path key_file;  ///< Only a cluster that Airlock 0.1.0 has founded has none.
  bool restores = false;
};

Failure missing_encryption_key();

/// From the flags and the AWS_* variables. Empty with no bucket. Throws if they are partial.
std::optional<ClusterSettings> cluster_settings(const ServeOptions& options);

/// The bucket and the prefix, which is empty or ends with a slash.
std::optional<std::pair<std::string, std::string>> split_bucket_url(const std::string& url);

}  // namespace airlock
