#pragma once

#include "actors/rules/share_rules.hpp"
#include "actors/runners/capacity/capacity.hpp"
#include "actors/runners/capacity/disk_count.hpp"

namespace airlock {

/// Knows how much disk each tenant uses, and how much more it may. For the I/O thread only.
///
/// The use is the last count of all files, plus what has been added since. Files are counted only
/// when someone asks, or while a limit or a share may bind.
class DiskAccounts {
 public:
  DiskAccounts(const Services& services, const Capacity& capacity)
      : services_(services), capacity_(capacity), counting_(services.runtime.io, 1) {}

  /// Returns once a count that began after the call has ended.
  Task<void> recount();
  /// Starts a count in the background, if the last one is out of date.
  void recount_if_due();
  [[nodiscard]] const DiskCount& last_count() const { return count_; }
  /// Whether the tenant's use may come to matter soon.
  [[nodiscard]] bool needs_count(const std::string& tenant, const HostRoom& host) const;
  /// False from the server's start until the first count, if the tenant's use matters.
  [[nodiscard]] bool is_known(const std::string& tenant, const HostRoom& host) const {
    return last_count_number_ > 0 || !needs_count(tenant, host);
  }

  void add(const std::string& tenant, std::int64_t bytes);
  /// Files may have come or gone.
  void note_change() { changed_at_ = services_.runtime.clock.now(); }

  [[nodiscard]] DiskSpace space(const HostRoom& host) const;
  [[nodiscard]] DiskRoom room_of(const std::string& tenant, const HostRoom& host) const;
  /// Why a tenant whose room is gone may not write.
  [[nodiscard]] Reason shortage(const std::string& tenant, const DiskRoom& room) const;

  /// Whether the tenant has used two thirds of what it may.
  Task<bool> is_nearly_out(std::string tenant);

  /// Throws `quota_exceeded` at the tenant's limit, and `capacity_unavailable` at its share.
  Task<void> require_room(std::string tenant, DiskClaim claim);

  /// Counts a memory image that is about to be written. If `may_refuse`, throws like
  /// require_room() where the image would pass the tenant's room by more than is kept for suspends.
  Task<void> book_suspend(std::string tenant, std::int64_t bytes, bool may_refuse);

  /// The overdraft is what a tenant's guests have written since its room was gone. They may run
  /// on a small one, so that files can be deleted in them.
  void overdraw(const std::string& tenant, std::int64_t bytes);
  void clear_overdraft(const std::string& tenant) { overdrafts_.erase(tenant); }
  /// Whether the overdraft is used up. Half is kept for a `boot`, which ends any runaway writer.
  [[nodiscard]] bool has_spent_overdraft(const std::string& tenant, DiskClaim claim) const;

 private:
  /// The tenant's room and the host's space. The room is exact if it is less than `wanted_bytes`.
  Task<std::pair<DiskRoom, DiskSpace>> look_for_room(std::string tenant, std::int64_t wanted_bytes);
  [[nodiscard]] Failure refusal(const std::string& tenant, const DiskRoom& room) const;
  [[nodiscard]] std::int64_t bytes_of(const std::string& tenant) const;
  [[nodiscard]] TemplateOwnership template_ownership() const;
  Task<void> recount_unasked();

  const Services& services_;
  const Capacity& capacity_;
  Semaphore counting_;
  DiskCount count_;
  std::map<std::string, std::int64_t> added_;  ///< Since the last count began.
  std::map<std::string, std::int64_t> overdrafts_;
  std::uint64_t counts_begun_ = 0;
  std::uint64_t last_count_number_ = 0;
  bool is_counting_unasked_ = false;
  Instant counted_at_;
  Instant changed_at_;
  Duration count_time_{};
};

}  // namespace airlock
