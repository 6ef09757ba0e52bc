#include "actors/runners/recovery_points.hpp"

#include "actors/rules/transitions.hpp"
#include "actors/runners/activity_watch.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

std::filesystem::file_time_type disk_time_in(const Path& folder) {
  std::error_code absent;
  return last_write_time(folder / machine_file::disk, absent);
}

Task<bool> differs_or_works(const Services& services, bool differs, bool runs,
                            std::string sandbox) {
  co_return differs || (runs && co_await has_command(services, std::move(sandbox)));
}

}  // namespace

RecoveryPoints::RecoveryPoints(const Services& services, const Sandbox& sandbox,
                               SandboxMachine& machine, const SandboxNetwork& network)
    : services_(services),
      sandbox_(sandbox),
      machine_(machine),
      network_(network),
      changed_(services.runtime.io) {}

Task<void> RecoveryPoints::run() {
  is_served_ = true;
  const ScopeExit end([this] {
    is_served_ = is_copying_ = false;
    if (request_) std::exchange(request_, {})->error = in_transition();
    changed_.notify();
  });
  for (const std::uint64_t step = sandbox_.step; sandbox_.step == step;) {
    co_await changed_.until([this] { return request_ != nullptr; });
    const Semaphore::Guard turn = co_await machine_.take_turn();
    is_copying_ = true;
    const std::optional<Error> error = co_await error_from(copy(*request_));
    is_copying_ = false;
    std::exchange(request_, {})->error = error;
    changed_.notify();
    if (error && is_death(*error)) throw Failure(*error);
  }
  throw Failure(in_transition());
}

Task<void> RecoveryPoints::copy(Request& request) {
  const Sandbox sandbox = sandbox_;
  const Identity identity = identity_of(sandbox.id, sandbox.incarnation);
  const bool runs = sandbox.phase == SandboxPhase::running;
  if (runs) co_await machine_.run(identity);
  if (const std::shared_ptr<Guest> guest = machine_.guest(); guest && guest->needs_running_vm()) {
    throw Failure(Errc::failed_precondition,
                  "its agent is from Airlock 0.1.0, and a copy would cut its open connections");
  }
  Signs before = signs();
  if (runs) {
    // The capture itself has the guest write out its caches.
    const auto note_disk = [&] { before.disk_written_at = disk_time_in(machine_.folder()); };
    co_await machine_.capture_step(request.image, identity, false, note_disk);
  } else {
    co_await machine_.capture(request.image, CapturePurpose::snapshot, std::nullopt);
    before.disk_written_at = disk_time_in(machine_.folder());
  }
  // An agent that cannot hold its link has just got a new one, which counts from zero.
  if (before.link.lock() != machine_.guest()) {
    before.link = machine_.guest();
    before.work = 0;
  }
  at_last_copy_ = before;
  request.copied = sandbox;
}

Task<Sandbox> RecoveryPoints::take(Path image) {
  if (!is_served_ || request_) throw Failure(in_transition());
  const auto request = request_ = std::make_shared<Request>(Request{std::move(image)});
  changed_.notify();
  co_await changed_.until([&] { return request_ != request; });
  if (request->error) throw Failure(*request->error);
  co_return std::move(*request->copied);
}

RecoveryPoints::Signs RecoveryPoints::signs() const {
  const std::shared_ptr<Guest> guest = machine_.guest();
  const Traffic traffic = network_.traffic().value_or(Traffic{});
  return {sandbox_.step, guest, guest ? guest->work_count() : 0,
          traffic.sent_bytes + traffic.received_bytes, disk_time_in(machine_.folder())};
}

Task<bool> RecoveryPoints::has_changed() const {
  const Signs now = signs();
  const std::optional<Signs>& then = at_last_copy_;
  const bool is_same = then && now.step == then->step && now.link.lock() == then->link.lock() &&
                       now.work == then->work && now.traffic == then->traffic &&
                       now.disk_written_at == then->disk_written_at;
  return differs_or_works(services_, !is_same, sandbox_.phase == SandboxPhase::running,
                          sandbox_.id);
}

}  // namespace airlock
