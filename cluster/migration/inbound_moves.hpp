#pragma once

#include "cluster/migration/migration_gate.hpp"
#include "cluster/migration/shipper.hpp"

namespace airlock::cluster {

/// Brings this node into line with its owner records: fetches the sandboxes that it has been given,
/// and clears away what is left of those that are gone.
class InboundMoves {
 public:
  InboundMoves(Context& context, const Ledger& ledger, Shipper& shipper, MigrationGate& gate);

  void start();
  /// Asks etcd what has been given to this node, and begins to fetch it.
  Task<void> look();
  /// Fetches the sandbox ahead of others, and throws if that fails. It can be cancelled.
  Task<void> await(std::string sandbox);

  /// Removes the files, uploads and owner record that remain of a sandbox that is not in the log.
  Task<void> clear_away(std::string sandbox);

  [[nodiscard]] std::int64_t pending() const { return std::ssize(pending_); }
  [[nodiscard]] std::optional<Error> trouble() const;

 private:
  struct Attempt {
    bool is_running = false;
    std::optional<Error> error;
  };

  Task<void> fetch_when_lane_free(std::string sandbox);
  Task<void> run_attempt(std::string sandbox);
  Task<void> settle(std::string sandbox);
  Task<void> take_in(OwnerEntry owner_entry);
  Task<void> purge(OwnerEntry owner_entry);

  Context& context_;
  const Ledger& ledger_;
  Shipper& shipper_;
  MigrationGate& gate_;
  Semaphore lanes_;
  Condition changed_;
  std::set<std::string> queued_;
  std::map<std::string, Attempt> pending_;
  bool has_started_ = false;
};

}  // namespace airlock::cluster
