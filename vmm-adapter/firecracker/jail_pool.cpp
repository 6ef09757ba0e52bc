#include "vmm-adapter/firecracker/jail_pool.hpp"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

namespace airlock {
namespace {

using std::chrono::steady_clock;

// Refills wait this long after a start, to leave the CPU to its answer and first command.
constexpr std::chrono::seconds quiet_time{1};
// Bounds a PendingStart, since a guest that is restored but stays paused never releases it.
constexpr std::chrono::seconds pending_time_max{30};
constexpr std::chrono::milliseconds quiet_poll{100};
constexpr std::chrono::minutes refill_backoff{1};

bool share_filesystem(const Path& one, const Path& other) {
  struct stat first{};
  struct stat second{};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev;
}

}  // namespace

JailPool::JailPool(std::shared_ptr<const Jail> jail, FirecrackerInstall install, Path folder,
                   int size)
    : jail_(std::move(jail)),
      install_(std::move(install)),
      folder_(std::move(folder)),
      size_(size),
      thread_([this](const std::stop_token& stop) { refill(stop); }) {}

std::shared_ptr<PendingStart> JailPool::note_start() {
  const std::lock_guard lock(mutex_);
  last_start_ = steady_clock::now();
  quiet_from_ = last_start_ + quiet_time;
  std::shared_ptr<PendingStart> start = pending_.lock();
  if (!start) pending_ = start = std::make_shared<PendingStart>();
  return start;
}

std::optional<FirecrackerProcess> JailPool::claim(const Path& folder, MachineLifetime lifetime) {
  if (!share_filesystem(folder_, folder)) return std::nullopt;
  while (std::optional<Spare> spare = take()) {
    const Process& process = spare->firecracker.process;
    const auto handed = attempt([&] {
      hand_over_firecracker(*jail_, spare->folder, process, folder, lifetime);
      return Done{};
    });
    if (handed.error() == nullptr) return std::move(spare->firecracker);
    const bool had_died = process.has_ended();
    discard(spare->folder);
    if (had_died) continue;
    back_off(*handed.error());
    break;
  }
  return std::nullopt;
}

std::optional<JailPool::Spare> JailPool::take() {
  const std::lock_guard lock(mutex_);
  if (backoff_until_ && steady_clock::now() >= *backoff_until_) backoff_until_.reset();
  changed_.notify_one();
  if (spares_.empty()) return std::nullopt;
  Spare spare = std::move(spares_.front());
  spares_.pop_front();
  return spare;
}

void JailPool::refill(const std::stop_token& stop) {
  const auto has_room = [&] { return spares_.size() < size_ && !backoff_until_; };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, has_room) && !stop.stop_requested()) {
    // Under steady load it is never quiet, so a low pool refills anyway: a miss would cost more.
    if (is_quiet() || is_low()) {
      lock.unlock();
      add_spare();
      lock.lock();
    } else {
      changed_.wait_for(lock, stop, quiet_poll, [&] { return is_low(); });
    }
  }
}

bool JailPool::is_quiet() {
  const Time now = steady_clock::now();
  if (!pending_.expired() && now < last_start_ + pending_time_max) quiet_from_ = now + quiet_time;
  return now >= quiet_from_;
}

void JailPool::add_spare() {
  const Path folder = folder_ / std::to_string(spares_started_++);
  auto started = attempt([&] { return start_spare_firecracker(*jail_, install_, folder); });
  if (const Error* error = started.error()) {
    discard(folder);
    return back_off(*error);
  }
  const std::lock_guard lock(mutex_);
  spares_.push_back({folder, std::move(started.value())});
}

void JailPool::discard(const Path& spare) const {
  const auto outcome = attempt([&] { return discard_spare_firecracker(*jail_, spare), Done{}; });
  if (const Error* error = outcome.error()) {
    spdlog::warn("cannot remove a spare jail: {}", error->message);
  }
}

void JailPool::back_off(const Error& error) {
  spdlog::warn("a spare jail failed, so for a minute none is made: {}", error.message);
  const std::lock_guard lock(mutex_);
  backoff_until_ = steady_clock::now() + refill_backoff;
}

void clear_spare_jails(const Jail& jail, const Path& jails_folder) {
  for (const std::string& server : list_folder(jails_folder)) {
    const Path folder = jails_folder / server;
    const auto outcome = attempt([&] {
      for (const std::string& name : list_folder(folder)) {
        if (is_directory(folder / name)) discard_spare_firecracker(jail, folder / name);
      }
      return remove_all(folder);
    });
    // The old server's reaper may be removing the same folder.
    if (const Error* error = outcome.error()) {
      spdlog::info("Did not finish removing {}: {}", folder.string(), error->message);
    }
  }
}

}  // namespace airlock
