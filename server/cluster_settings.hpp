#pragma once

#include "cluster/clients/etcd_coordinator.hpp"
#include "cluster/clients/s3_store.hpp"
#include "cluster/node.hpp"
#include "server/options.hpp"

namespace airlock {

struct ClusterSettings {
  cluster::NodeSettings node;
  cluster::EtcdSettings etcd;
  cluster::S3Settings s3;
};

/// From the flags and the AWS_* variables. Empty for a single host. Throws if they are partial.
std::optional<ClusterSettings> cluster_settings(const ServeOptions& options);

/// The bucket and the prefix, which is empty or ends with a slash.
std::optional<std::pair<std::string, std::string>> split_bucket_url(const std::string& url);

}  // namespace airlock
