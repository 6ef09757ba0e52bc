#pragma once

#include "cli/options.hpp"
#include "cluster/etcd/etcd_coordinator.hpp"
#include "cluster/node.hpp"
#include "cluster/s3/s3_store.hpp"

namespace airlock::cli {

struct ClusterSettings {
  cluster::NodeSettings node;
  cluster::EtcdSettings etcd;
  cluster::S3Settings s3;
};

/// From the flags and the AWS_* variables. Empty for a single host. Throws if they are partial.
std::optional<ClusterSettings> cluster_settings(const ServeOptions& options);

}  // namespace airlock::cli
