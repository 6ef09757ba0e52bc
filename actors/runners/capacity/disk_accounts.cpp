#include "actors/runners/capacity/disk_accounts.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

constexpr std::int64_t overdraft_bytes_max = 512 * bytes_per_mib;
// With more room than this, a tenant's exact use and the very latest free space do not matter.
constexpr std::int64_t ample_room_bytes = 8192 * bytes_per_mib;

// Beyond --min-free-disk-mib, up to this many times as much is kept for suspends.
constexpr std::int64_t suspend_reserve_factor = 4;
constexpr std::int64_t shared_disks_per_suspend_reserve = 20;
constexpr std::int64_t suspend_leeway_bytes_min = 64 * bytes_per_mib;

/// After a count, the next waits for at least `least`, and for `factor` times as long as it took.
struct CountRest {
  Duration least;
  int factor;

  [[nodiscard]] Duration after(Duration worked) const { return std::max(least, factor * worked); }
};

constexpr CountRest rest_if_asked{Duration(0), 4};
constexpr CountRest rest_if_changed{std::chrono::seconds(1), 20};
constexpr CountRest rest_if_idle{std::chrono::minutes(1), 1000};
// Files go after the event that ends them, and the collector frees pages later still.
constexpr Duration change_settling_time = std::chrono::seconds(10);

void add_files_of(const TemplateRecord& record, const TemplateCatalog& catalog,
                  TemplateOwnership& owners) {
  std::set<Path>& files = owners.files[record.tenant];
  for (const ReleaseRecord& release : record.releases) {
    for (const Layer& layer : release.image.all_layers()) {
      (layer.is_stock ? owners.stock_layers : files).insert(catalog.layers().file_of(layer));
    }
  }
  for (const BuildRecord& build : record.builds) {
    files.insert(catalog.log_of(build.id));
    if (!build.ended()) files.insert(catalog.scratch_of(build.id));
  }
}

}  // namespace

TemplateOwnership DiskAccounts::template_ownership() const {
  TemplateOwnership owners;
  const TemplateCatalog* catalog = services_.templates.catalog();
  if (catalog == nullptr) return owners;
  for (const auto& [key, record] : catalog->records()) add_files_of(record, *catalog, owners);
  for (const auto& [tenant, files] : owners.files) {
    for (const Release& release : catalog->releases(tenant)) {
      if (release.tenant.empty()) continue;
      for (const BaseSnapshot& base : release.snapshots) owners.base_snapshots[base.key] = tenant;
    }
  }
  return owners;
}

Task<void> DiskAccounts::recount() {
  const std::uint64_t begun_before = counts_begun_;
  const Semaphore::Guard alone = co_await counting_.acquire();
  if (last_count_number_ > begun_before) co_return;
  Clock& clock = services_.runtime.clock;
  const Duration rest = rest_if_asked.after(count_time_);
  if (const Duration rested = abs(clock.now() - counted_at_); rested < rest) {
    co_await clock.sleep(rest - rested);
  }

  const std::uint64_t number = ++counts_begun_;
  const Instant start = clock.now();
  TemplateOwnership owners = template_ownership();
  const std::map<std::string, std::int64_t> included = added_;
  count_ = co_await blocking(services_.runtime.bulk, [&] {
    if (const TemplateCatalog* catalog = services_.templates.catalog()) {
      for (auto& [tenant, files] : catalog->layers().files_held())
        owners.files[tenant].merge(files);
    }
    return count_disk_use(services_.data, services_.views, owners);
  });
  for (const auto& [tenant, bytes] : included) added_[tenant] -= bytes;
  last_count_number_ = number;
  counted_at_ = clock.now();
  count_time_ = std::clamp<Duration>(counted_at_ - start, {}, std::chrono::seconds(5));
}

void DiskAccounts::recount_if_due() {
  const bool has_changed = changed_at_ + change_settling_time > counted_at_;
  const Duration rest = (has_changed ? rest_if_changed : rest_if_idle).after(count_time_);
  if (is_counting_unasked_ || abs(services_.runtime.clock.now() - counted_at_) < rest) return;
  is_counting_unasked_ = true;
  spawn(services_.runtime.io, recount_unasked());
}

Task<void> DiskAccounts::recount_unasked() {
  if (const std::optional<Error> error = co_await error_from(recount())) {
    spdlog::warn("the tenants' use of the disk could not be counted: {}", error->message);
    co_await services_.runtime.clock.sleep(rest_if_idle.least);
  }
  is_counting_unasked_ = false;
}

bool DiskAccounts::needs_count(const std::string& tenant, const HostRoom& host) const {
  const DiskSpace disk = space(host);
  return services_.tenants.limits_of(tenant).disk_mib ||
         (disk.is_shared && disk_room(disk, disk.used, std::nullopt).bytes < ample_room_bytes);
}

void DiskAccounts::add(const std::string& tenant, std::int64_t bytes) {
  if (bytes == 0) return;
  added_[tenant] += bytes;
  note_change();
}

std::int64_t DiskAccounts::bytes_of(const std::string& tenant) const {
  const auto counted = count_.find(tenant);
  const auto added = added_.find(tenant);
  return (counted == count_.end() ? 0 : counted->second.total()) +
         (added == added_.end() ? 0 : added->second);
}

DiskSpace DiskAccounts::space(const HostRoom& host) const {
  const std::int64_t least_mib = services_.settings.admission.free_disk_mib;
  const bool is_shared = services_.tenants.all().size() > 1;
  // With several tenants the reserve is fixed, or one's wakes would shrink the others' shares.
  const std::int64_t wanted_mib =
      is_shared ? (host.disk_mib + host.disk_used_mib) / shared_disks_per_suspend_reserve
                : capacity_.load().memory_mib;
  const std::int64_t reserve_mib =
      least_mib + std::min(wanted_mib, suspend_reserve_factor * least_mib);
  return {host.disk_mib * bytes_per_mib, host.disk_used_mib * bytes_per_mib,
          std::max(reserve_mib, 2 * disk_floor_mib) * bytes_per_mib, is_shared};
}

DiskRoom DiskAccounts::room_of(const std::string& tenant, const HostRoom& host) const {
  return disk_room(space(host), bytes_of(tenant), services_.tenants.limits_of(tenant).disk_mib);
}

Task<bool> DiskAccounts::is_nearly_out(std::string tenant) {
  const DiskRoom room = (co_await look_for_room(tenant, bytes_of(tenant) / 2)).first;
  co_return room.bytes < bytes_of(tenant) / 2;
}

Reason DiskAccounts::shortage(const std::string& tenant, const DiskRoom& room) const {
  const char* advice =
      "delete files, sandboxes, snapshots or steps, or purge output (see `airlock df`)";
  if (!room.is_by_limit) {
    return {std::string(disk_pressure),
            fmt::format("the host's disk is low, and the tenant's share is used up; {}", advice)};
  }
  return {std::string(disk_limit),
          fmt::format("the tenant may use {} MiB of disk, and uses {}; {}",
                      services_.tenants.limits_of(tenant).disk_mib.value_or(0),
                      bytes_of(tenant) / bytes_per_mib, advice)};
}

Failure DiskAccounts::refusal(const std::string& tenant, const DiskRoom& room) const {
  const Reason reason = shortage(tenant, room);
  return {room.is_by_limit ? Errc::quota_exceeded : Errc::capacity_unavailable,
          reason.message,
          {{"reason", reason.code}}};
}

Task<std::pair<DiskRoom, DiskSpace>> DiskAccounts::look_for_room(std::string tenant,
                                                                 std::int64_t wanted_bytes) {
  HostRoom host = services_.last_room;
  if (!is_known(tenant, host) || room_of(tenant, host).bytes <= wanted_bytes + ample_room_bytes) {
    host = co_await services_.on_pool(services_.host_room);
    if (needs_count(tenant, host)) {
      // No refusal rests on an old count, since the tenant may just have made room.
      if (!is_known(tenant, host) || room_of(tenant, host).bytes < wanted_bytes) co_await recount();
      recount_if_due();
    }
  }
  co_return std::pair(room_of(tenant, host), space(host));
}

Task<void> DiskAccounts::require_room(std::string tenant, DiskClaim claim) {
  const bool runs_guest = claim == DiskClaim::run || claim == DiskClaim::boot;
  if (runs_guest && !has_spent_overdraft(tenant, claim)) co_return;
  const auto [room, disk] = co_await look_for_room(tenant, 1);
  if (room.bytes > 0) co_return clear_overdraft(tenant);
  // A sole tenant's create takes from nobody, and admission keeps it from filling the disk.
  if (claim == DiskClaim::create && !room.is_by_limit && !disk.is_shared) co_return;
  throw refusal(tenant, room);
}

Task<void> DiskAccounts::book_suspend(std::string tenant, std::int64_t bytes, bool may_refuse) {
  if (may_refuse) {
    const auto [room, disk] = co_await look_for_room(tenant, bytes);
    // Every tenant may go as far past its room, so one that has less on the disk can still suspend.
    const std::int64_t leeway =
        std::max(disk.reserve - services_.settings.admission.free_disk_mib * bytes_per_mib,
                 suspend_leeway_bytes_min);
    const bool is_bound = room.is_by_limit || disk.is_shared;
    if (is_bound && bytes > room.bytes + leeway) throw refusal(tenant, room);
  }
  add(tenant, bytes);
}

void DiskAccounts::overdraw(const std::string& tenant, std::int64_t bytes) {
  std::int64_t& overdraft = overdrafts_[tenant];
  overdraft = std::max<std::int64_t>(overdraft + bytes, 0);
}

bool DiskAccounts::has_spent_overdraft(const std::string& tenant, DiskClaim claim) const {
  const auto found = overdrafts_.find(tenant);
  return found != overdrafts_.end() &&
         found->second > (claim == DiskClaim::boot ? overdraft_bytes_max : overdraft_bytes_max / 2);
}

}  // namespace airlock
