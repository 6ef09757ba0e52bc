#include "cluster/membership/watchdog.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <csignal>

#include "actors/runners/held_disks.hpp"
#include "base/clock.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock::cluster {
namespace {

constexpr int watchdog_listener = 3;
// Timers stop while the host sleeps, so the watchdog polls the clock this often.
constexpr Duration watchdog_tick{100};
constexpr int ticks_between_idle_checks = 10;

/// Visits each live VM. An unreadable process record is logged and skipped.
void for_each_machine(const DataDirectory& data,
                      const std::function<void(const std::string&, const Process&)>& visit) {
  for (const std::string& sandbox : list_folder(data.sandboxes())) {
    auto found = attempt(
        [&] { return Process::find(data.sandboxes() / sandbox / machine_file::process_record); });
    if (found.error() != nullptr) {
      spdlog::error("{}", found.error()->message);
    } else if (found.value() && !found.value()->has_ended()) {
      visit(sandbox, *found.value());
    }
  }
}

/// Zero if there is no such file.
ino_t inode_of(const Path& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

class Watchdog {
 public:
  Watchdog(DataDirectory data, Duration deadline) : data_(std::move(data)), deadline_(deadline) {}

  void run() {
    spawn(io_.get_executor(), accept_orders());
    spawn(io_.get_executor(), keep_watch());
    io_.run();
  }

 private:
  // Freezing is repeated, for the VMs that have started or been continued since.
  void enforce() {
    if (time_since_boot() < deadline_) {
      if (may_have_frozen_) thaw_fenced_machines(data_);
      may_have_frozen_ = false;
      return;
    }
    for_each_machine(data_, [](const auto& /*id*/, const Process& vm) { vm.signal(SIGSTOP); });
    if (!std::exchange(may_have_frozen_, true)) spdlog::warn("the lease may end: VMs are frozen");
    if (!owes_mark_) return;
    std::ignore = File(data_.fence_mark(), O_WRONLY | O_CREAT);
    owes_mark_ = false;
  }

  // Checks for a server before VMs: only a server starts VMs, so none can appear in between.
  [[nodiscard]] bool is_needed() const {
    if (data_.is_claimed()) return true;
    bool has_machines = false;
    for_each_machine(data_, [&](const auto& /*id*/, const auto& /*vm*/) { has_machines = true; });
    return has_machines;
  }

  // Whether to exit because the watchdog's socket is gone, so that no server can reach it. If its
  // whole folder is gone, an operator has dissolved the cluster, and the VMs are resumed.
  bool should_exit() const {
    if (inode_of(data_.cluster() / watchdog_socket) == socket_ || !data_.is_claimed()) return false;
    if (inode_of(".") != inode_of(data_.cluster())) thaw_fenced_machines(data_);
    return true;
  }

  Task<void> keep_watch() {
    for (std::int64_t ticks = 1;; ++ticks) {
      try {
        if (should_exit()) co_return io_.stop();
        enforce();
      } catch (const std::exception& exception) {
        spdlog::error("{}", exception.what());
      }
      Result<bool> needed = true;
      if (ticks % ticks_between_idle_checks == 0) needed = attempt([&] { return is_needed(); });
      if (needed.error() == nullptr && !needed.value()) break;
      const Duration left = deadline_ - time_since_boot();
      co_await clock_.sleep(left > Duration(0) ? std::min(left, watchdog_tick) : watchdog_tick);
    }
    io_.stop();
    std::filesystem::remove(data_.fence_mark());
  }

  Task<void> accept_orders() {
    asio::local::stream_protocol::acceptor listener(io_, {}, watchdog_listener);
    for (;;) spawn(io_.get_executor(), obey(co_await listener.async_accept(asio::use_awaitable)));
  }

  Task<void> obey(UnixSocket server) {
    Duration::rep deadline = 0;
    co_await async_read(server, asio::buffer(&deadline, sizeof deadline), asio::use_awaitable);
    deadline_ = Duration(deadline);
    owes_mark_ = true;
    enforce();
    if (deadline_ == no_deadline) io_.stop();
    write(server, asio::buffer("!", 1));
  }

  DataDirectory data_;
  Duration deadline_;
  ino_t socket_ = inode_of(watchdog_socket);
  bool may_have_frozen_ = true;  ///< An earlier watchdog may have been killed.
  /// The fence's mark is written once per deadline, so that a stopped node's folder can be removed.
  bool owes_mark_ = true;
  asio::io_context io_{1};
  SystemClock clock_{io_.get_executor()};
};

}  // namespace

Duration time_since_boot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::floor<Duration>(std::chrono::seconds(now.tv_sec) +
                                      std::chrono::nanoseconds(now.tv_nsec));
}

void thaw_fenced_machines(const DataDirectory& data) {
  std::filesystem::remove(data.fence_mark());
  for_each_machine(data, [&](const std::string& sandbox, const Process& vm) {
    if (!is_frozen(data, sandbox)) vm.signal(SIGCONT);  // Else a backup will continue it.
  });
}

void run_watchdog(const DataDirectory& data, Duration deadline) {
  prctl(PR_SET_NAME, "airlock-fence");
  spdlog::set_pattern("%Y-%m-%dT%T.%eZ %v", spdlog::pattern_time_type::utc);
  // A signal that stops the server may leave its VMs running, so the watchdog ignores it.
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) std::ignore = std::signal(number, SIG_IGN);
  Watchdog(data, deadline).run();
}

}  // namespace airlock::cluster
