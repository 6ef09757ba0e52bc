#include "service/host/disk_watch.hpp"

#include <spdlog/spdlog.h>

#include "actors/runners/runners.hpp"
#include "actors/runners/tool_call.hpp"
#include "guest/protocol/volumes.hpp"
#include "service/host/limit_operations.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

// A guest that writes less than this is left running, so that its user can look and tidy up.
constexpr std::int64_t tolerated_write_bytes = 16 * bytes_per_mib;
// A keeper goes on to write what it has in its memory.
constexpr std::int64_t tolerated_keeper_bytes = 256 * bytes_per_mib;
// With less, any guest's next write fails or freezes it.
constexpr std::int64_t exhausted_disk_mib = 2;
// A paused guest only waits for room, so it is looked at as seldom as one that has this much.
constexpr std::int64_t paused_room_mib = 4096;

}  // namespace

void DiskWatch::observe(const Sandbox& sandbox) {
  accounts_.note_change();
  if (is_at_rest(sandbox) || services_.disk == nullptr) return;
  const auto [place, is_new] = writers_.try_emplace(sandbox.id);
  if (is_new) place->second.tenant = served_tenant(sandbox);
  if (is_new && sandbox.phase == SandboxPhase::creating) place->second.disk_bytes = 0;
  if (sandbox.origin != SandboxPhase::running) place->second.overdrawn = 0;
  place->second.keeps_volume = sandbox.spec.keeps_volume;
  if (!is_running(sandbox)) place->second.is_full.reset();
  if (!is_new && sandbox.phase != SandboxPhase::resuming) return;
  has_arrival_ = true;
  arrival_.notify();
}

void DiskWatch::observe(const Session& session) {
  if (services_.disk == nullptr) return;
  if (session.in_guest()) {
    printers_.try_emplace(session.id, Printer{session.sandbox});
  } else if (auto ended = printers_.extract(session.id)) {
    note_output(ended.mapped(), session.output.length);
  }
}

void DiskWatch::note_output(Printer& printer, std::uint64_t length) {
  // Past the limit for one command, the oldest output makes way for the new.
  const auto kept =
      static_cast<std::int64_t>(std::min(length, services_.settings.output_bytes_max));
  const std::int64_t added = kept - std::exchange(printer.bytes, kept);
  if (const auto writer = writers_.find(printer.sandbox); writer != writers_.end()) {
    writer->second.unbooked += added;
  }
}

Task<void> DiskWatch::run() {
  Clock& clock = services_.runtime.clock;
  for (;;) {
    co_await arrival_.until([this] { return !writers_.empty(); });
    if (services_.draining) co_return;
    has_arrival_ = false;
    std::int64_t room_mib = 0;
    const auto look_once = [&]() -> Task<void> { room_mib = co_await look(); };
    if (const std::optional<Error> error = co_await error_from(look_once())) {
      spdlog::warn("the disk's use could not be looked at: {}", error->message);
      co_await clock.sleep(retry_delay);
    }
    const Duration least = time_to_next_look(0, look_time_);
    const Duration more = time_to_next_look(room_mib, look_time_) - least;
    co_await clock.sleep(least);
    if (more > Duration::zero()) {
      co_await clock.finishes_within(more, arrival_.until([this] { return has_arrival_; }));
    }
  }
}

Task<HostRoom> DiskWatch::measure() {
  const Instant start = services_.runtime.clock.now();
  std::vector<std::tuple<std::string, std::int64_t, std::filesystem::file_time_type>> disks;
  disks.reserve(writers_.size());
  for (const auto& [id, writer] : writers_) disks.emplace_back(id, 0, writer.written_at);
  const HostRoom host = co_await services_.on_pool([&] {
    for (auto& [id, bytes, written_at] : disks) {
      const Path disk = services_.data.sandboxes() / id / machine_file::disk;
      std::error_code missing;
      bytes = allocated_bytes(disk);
      written_at = last_write_time(disk, missing);
    }
    return services_.host_room();
  });
  services_.last_room = host;
  services_.last_room_at = start;
  look_time_ = services_.runtime.clock.now() - start;

  for (const auto& [id, bytes, written_at] : disks) {
    Writer& writer = writers_.at(id);
    writer.has_written = std::exchange(writer.written_at, written_at) != written_at;
    writer.unbooked += bytes - std::exchange(writer.disk_bytes, bytes).value_or(bytes);
  }
  std::erase_if(printers_, [this](const auto& printer) {
    return runners_.session_runner(printer.first) == nullptr;
  });
  for (auto& [id, printer] : printers_) {
    if (const auto length = runners_.session_runner(id)->output_length()) {
      note_output(printer, *length);
    }
  }
  co_return host;
}

// A block that is shared by reflink takes new room when it is rewritten, and its file does not
// grow. Suspends take room as well, so guests are blamed only where the reserve is nearly gone.
void DiskWatch::blame_rewrites(const HostRoom& host) {
  std::int64_t bytes = (std::exchange(free_mib_, host.disk_mib) - host.disk_mib) * bytes_per_mib;
  if (host.disk_mib >= services_.settings.admission.free_disk_mib / 2) return;
  std::vector<Writer*> suspects;
  for (auto& [id, writer] : writers_) {
    bytes -= writer.unbooked;
    if (writer.has_written) suspects.push_back(&writer);
  }
  if (bytes <= 0) return;
  for (Writer* suspect : suspects) suspect->overdrawn += bytes / std::ssize(suspects);
}

void DiskWatch::book_writes() {
  for (auto& [id, writer] : writers_) {
    const std::int64_t bytes = std::exchange(writer.unbooked, 0);
    accounts_.add(writer.tenant, bytes);
    // The write that crosses the limit is not overdraft, but counts towards pausing the writer.
    if (over_.contains(writer.tenant) && !writer.keeps_volume)
      accounts_.overdraw(writer.tenant, bytes);
    writer.overdrawn = std::max<std::int64_t>(writer.overdrawn + bytes, 0);
  }
  std::erase_if(writers_, [this](const auto& writer) {
    return runners_.sandbox_runner(writer.first) == nullptr;
  });
}

Task<std::int64_t> DiskWatch::look() {
  const HostRoom host = co_await measure();
  blame_rewrites(host);
  book_writes();
  std::map<std::string, DiskRoom> rooms;
  std::vector<std::pair<std::string, DiskRoom>> to_judge;
  std::int64_t least_mib = host.disk_mib;
  for (auto& [id, writer] : writers_) {
    const auto [place, is_new] = rooms.try_emplace(writer.tenant);
    if (is_new) place->second = accounts_.room_of(writer.tenant, host);
    const DiskRoom room = place->second;
    const Sandbox& sandbox = runners_.sandbox_runner(id)->sandbox();
    if (room.bytes > 0) writer.overdrawn = 0;
    if (const bool is_full = room.bytes <= 0; writer.keeps_volume && writer.is_full != is_full) {
      if (const std::shared_ptr<Guest> guest = runners_.sandbox_runner(id)->guest()) {
        writer.is_full = is_full;
        spawn(services_.runtime.io, limit_volume(id, guest, is_full));
      }
    }
    if (room.bytes <= 0 || is_paused_for_disk(sandbox)) to_judge.emplace_back(id, room);
    const std::int64_t room_mib = room.bytes / bytes_per_mib;
    // Nor does a full volume grow.
    const bool is_paused = sandbox.phase == SandboxPhase::paused || writer.is_full == true;
    least_mib = std::min(least_mib, is_paused ? std::max(room_mib, paused_room_mib) : room_mib);
  }
  over_.clear();
  for (const auto& [tenant, room] : rooms) {
    if (accounts_.needs_count(tenant, host)) accounts_.recount_if_due();
    if (room.bytes > 0) {
      accounts_.clear_overdraft(tenant);
    } else {
      over_.insert(tenant);
    }
  }
  std::ranges::sort(to_judge, {}, [](const auto& entry) { return entry.second.bytes; });
  for (const auto& [id, room] : to_judge) co_await judge(id, room, host);
  co_return least_mib;
}

Task<void> DiskWatch::limit_volume(std::string keeper, std::shared_ptr<Guest> guest, bool is_full) {
  const std::optional<Error> error = co_await error_from(services_.runtime.clock.within(
      services_.settings.boot_timeout,
      discard(call_tool(*guest, {{"tool", protocol::limit_volume_tool}, {"is_full", is_full}})),
      {Errc::not_ready, "it has not answered"}));
  if (const auto writer = writers_.find(keeper); error && writer != writers_.end())
    writer->second.is_full.reset();
}

Task<void> DiskWatch::judge(std::string id, DiskRoom room, HostRoom host) {
  const SandboxRunner* runner = runners_.sandbox_runner(id);
  if (runner == nullptr || services_.draining) co_return;
  const Sandbox& sandbox = runner->sandbox();
  if (has_imposed_operation(sandbox) ||
      rests_after_failure(sandbox, services_.runtime.clock.now())) {
    co_return;
  }
  const Writer& writer = writers_.at(id);
  if (room.bytes > tolerated_write_bytes && is_paused_for_disk(sandbox) &&
      accounts_.is_known(writer.tenant, host)) {
    co_return co_await impose(services_, sandbox, {OperationKind::resume_sandbox},
                              {"disk_available", "the tenant has room on the disk again"});
  }
  if (room.bytes > 0 || sandbox.origin != SandboxPhase::running) co_return;
  std::int64_t tolerated =
      accounts_.has_spent_overdraft(writer.tenant, DiskClaim::boot) ? 0 : tolerated_write_bytes;
  if (writer.keeps_volume) tolerated = tolerated_keeper_bytes;
  tolerated = std::min(tolerated, host.disk_mib * bytes_per_mib / 2);
  if (writer.overdrawn <= tolerated && host.disk_mib >= exhausted_disk_mib) co_return;
  co_await impose(services_, sandbox, {OperationKind::pause_sandbox},
                  accounts_.shortage(writer.tenant, room));
}

}  // namespace airlock
