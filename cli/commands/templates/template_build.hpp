#pragma once

#include "cli/client/api_client.hpp"
#include "cli/flags/network_flags.hpp"

namespace airlock::cli {

inline const std::string operator_api = "/admin/api/v1";

struct TemplateBuildOptions {
  std::string reference;
  std::string context;
  std::string dockerfile;
  std::string image;
  std::string recipe;
  std::string compose;
  std::string target;
  std::vector<std::string> build_secrets;
  std::vector<std::string> arguments;
  bool ignores_cache = false;
  std::optional<bool> steps;
  NetworkFlags network;
  std::string registry_user;
  std::vector<std::string> registry_mirrors;
  bool insecure_registry = false;
  std::string start;
  bool runs_entrypoint = false;
  bool boots_systemd = false;
  std::string ready;
  int ready_timeout_seconds = 60;
  std::optional<int> vcpu;
  std::optional<int> memory_mib;
  std::optional<int> disk_mib;
};

/// Uploads what the build needs, starts it and shows its log. Returns the exit status.
int build_template(const Endpoint& server, const TemplateBuildOptions& options);

}  // namespace airlock::cli
