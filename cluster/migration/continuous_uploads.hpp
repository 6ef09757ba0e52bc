#pragma once

#include "cluster/migration/shipper.hpp"

namespace airlock::cluster {

/// Uploads a recovery point of each sandbox that has a VM, at every interval in which it has
/// changed.
class ContinuousUploads {
 public:
  ContinuousUploads(Context& context, const Ledger& ledger, Shipper& shipper);

  void start();
  /// Uploads a sandbox that has a VM as it is now. Throws in_transition() if that is in one. It
  /// must not be cancelled.
  /// With `forces`, it copies even a guest that seems idle, whose writes may be in its own cache.
  Task<void> catch_up(std::string sandbox, bool forces = false);
  /// While the result is kept, the sandbox gets no point but by catch_up().
  [[nodiscard]] SharedGuard<ContinuousUploads> hold(const std::string& sandbox);

  /// Both implement the functions of Node.
  Task<UploadStatus> status_of(std::string sandbox);
  Task<void> upload(std::string sandbox, bool steps_only);

  [[nodiscard]] std::optional<Error> trouble() const;

 private:
  struct Tracked {
    Instant due_at;
    int rounds = 0;            ///< Those that run or wait, and holds.
    bool is_uploaded = false;  ///< Its last copy is.
    std::optional<Instant> safe_at;
    /// When it was last seen with no VM, and its count of phases just afterwards.
    std::optional<std::pair<Instant, std::uint64_t>> rest;
    std::optional<Error> trouble;
  };

  [[nodiscard]] bool is_possible() const;
  Task<void> look();
  Task<void> run_round(std::string sandbox);
  Task<void> copy_and_ship(std::string sandbox, Tracked& tracked, bool forces);
  Tracked& track(const std::string& sandbox);

  Context& context_;
  const Ledger& ledger_;
  Shipper& shipper_;
  Semaphore lanes_;
  KeyedMutex turns_;
  std::map<std::string, Tracked> tracked_;
  std::map<std::string, std::uint64_t> last_seen_;
  std::optional<Instant> looked_at_;
};

}  // namespace airlock::cluster
