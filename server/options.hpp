#pragma once

#include <string>
#include <vector>

#include "network/egress_settings.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock {

struct ClusterOptions {
  std::vector<std::string> etcd;  ///< Empty: a single host.
  std::string etcd_authority;
  std::string etcd_certificate;
  std::string etcd_key;
  std::string etcd_user;
  std::string etcd_password_file;
  std::string object_store;
  std::string object_store_url;
  std::string object_store_addressing = "path";
  std::string encryption_key_file;
  int upload_interval_seconds = 60;
  bool restores = false;
  std::string node_name;
  std::string takeover = "manual";
  int lease_seconds = 30;
  int trust_tokens_seconds = 900;
  bool operator==(const ClusterOptions&) const = default;
};

struct ServeOptions {
  std::string data_dir;
  std::string listen = "127.0.0.1:8080";
  std::string data_listen = "127.0.0.1:8090";
  std::string tls_certificate;
  std::string tls_key;
  std::string admin_token_file;
  bool allows_plain_http = false;
  std::string advertised_url;  ///< Empty: that of each listener.
  std::string log_format = "text";
  std::string logged_requests = "changes";
  std::string otlp_endpoint;  ///< Empty: no traces.
  VmmSettings host;
  EgressSettings egress;
  std::string egress_profiles;  ///< In JSON.
  int warm = 2;
  int max_memory_mib = 8192;
  int output_limit_mib = 1024;
  std::string keep_output = "forever";
  std::string keep_history = "forever";
  int max_base_snapshots = 32;
  int boot_timeout_seconds = 60;
  int request_timeout_seconds = 30;
  int max_connections = 16384;
  int request_queue = 1024;
  std::string on_exit = "suspend";
  std::string domain = "localhost";  ///< Guests' ports are served on host names below it.
  int max_sandboxes = 1000;
  int memory_budget_mib = 0;  ///< 0: all of the host's.
  double overcommit = 4;
  int min_free_memory_mib = 256;
  int min_free_disk_mib = 1024;
  int admission_queue = 1024;
  int admission_timeout_seconds = 30;
  ClusterOptions cluster;
};

}  // namespace airlock
