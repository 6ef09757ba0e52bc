#pragma once

#include "base/usage.hpp"
#include "images/templates.hpp"
#include "service/caller.hpp"

namespace airlock {

class DiskAccounts;
class Retention;
struct Services;

struct TenantDisk {
  std::string tenant;
  TenantDiskUse use;
  std::optional<std::int64_t> limit_mib;
  std::int64_t available_bytes = 0;
};

struct DiskUseReport {
  std::vector<TenantDisk> tenants;
  DiskSpace host;
};

struct PurgedOutput {
  std::int64_t sessions = 0;
  std::int64_t bytes = 0;
};

/// What tenants keep on this host's disk, and how they free it. Refusals are thrown.
class DiskUseRequests {
 public:
  DiskUseRequests(const Services& services, DiskAccounts& accounts, Retention& retention)
      : services_(services), accounts_(accounts), retention_(retention) {}

  /// Recounts disk use, and reports that of the caller's tenant, or of all for an operator.
  Task<DiskUseReport> report(Caller caller) const;

  /// Removes the output of the sandbox's finished commands, or of all the tenant's deleted
  /// sandboxes, and for an operator those of builds. The history stays, and names the caller.
  Task<PurgedOutput> purge(Caller caller, std::optional<std::string> sandbox) const;

  /// The bytes of each of the releases' base snapshots, by its key.
  Task<std::map<std::string, std::int64_t>> base_snapshot_sizes(
      std::vector<Release> releases) const;

 private:
  [[nodiscard]] std::vector<std::string> deleted_with_output(const Caller& caller) const;

  const Services& services_;
  DiskAccounts& accounts_;
  Retention& retention_;
};

}  // namespace airlock
