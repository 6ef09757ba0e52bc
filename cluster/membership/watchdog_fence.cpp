#include "cluster/membership/watchdog_fence.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>

#include <sys/auxv.h>
#include "cluster/membership/watchdog.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock::cluster {
namespace {

constexpr Duration watchdog_timeout{10000};
constexpr Duration watchdog_check_interval{500};

Task<void> reap_watchdog(Process watchdog) { co_await watchdog.ended(); }

// From the portable archive, this process is the bundled loader, which bin/airlock has started.
Path own_program() {
  const Path self = "/proc/self/exe";
  return getauxval(AT_BASE) != 0 ? self
                                 : read_symlink(self).parent_path().parent_path() / "bin/airlock";
}

}  // namespace

WatchdogFence::WatchdogFence(const Runtime& runtime, DataDirectory data)
    : runtime_(runtime),
      data_(std::move(data)),
      socket_(data_.cluster() / watchdog_socket),
      locks_(runtime.io, 1) {}

Duration WatchdogFence::now() const { return time_since_boot(); }

Task<void> WatchdogFence::allow_until(Duration deadline) {
  deadline_ = deadline;
  if (!std::exchange(is_supervising_, true)) spawn(runtime_.io, replace_killed_watchdogs());
  co_await instruct();
}

Task<void> WatchdogFence::lift() {
  deadline_ = no_deadline;
  co_await instruct();
}

Task<void> WatchdogFence::instruct() {
  const Semaphore::Guard lock = co_await locks_.acquire();
  const Error silence{Errc::internal, "the watchdog does not answer; see " +
                                          (data_.cluster() / "watchdog.log").string()};
  const Duration deadline = deadline_;
  if (co_await runtime_.clock.within(watchdog_timeout, tell_watchdog(deadline), silence)) co_return;
  if (deadline == no_deadline) {
    co_return co_await blocking(runtime_.pool, [&] { thaw_fenced_machines(data_); });
  }
  co_await start_watchdog(deadline);
  if (co_await runtime_.clock.within(watchdog_timeout, tell_watchdog(deadline), silence)) co_return;
  throw Failure(silence);
}

Task<bool> WatchdogFence::tell_watchdog(Duration deadline) {
  std::optional<UnixSocket> watchdog = co_await connect_if_listening(socket_);
  if (!watchdog) co_return false;
  const Duration::rep order = deadline.count();
  char answer = 0;
  boost::system::error_code broken;
  const auto quietly = [&] { return asio::redirect_error(asio::use_awaitable, broken); };
  co_await async_write(*watchdog, asio::buffer(&order, sizeof order), quietly());
  if (!broken) co_await async_read(*watchdog, asio::buffer(&answer, 1), quietly());
  // A timeout must not count as "no watchdog", or a slow one would get a second beside it.
  if (broken == asio::error::operation_aborted) throw boost::system::system_error(broken);
  co_return !broken;
}

Task<void> WatchdogFence::start_watchdog(Duration deadline) {
  Process watchdog = co_await blocking(runtime_.pool, [&] {
    make_folder(data_.cluster());
    const File log(data_.cluster() / "watchdog.log", O_WRONLY | O_CREAT | O_APPEND);
    const Descriptor listener = listen_at(socket_);
    return Process::start({.program = own_program(),
                           .argv = {"airlock", std::string(watchdog_word), data_.root(),
                                    std::to_string(deadline.count())},
                           .folder = data_.cluster(),
                           .environment = std::vector<std::string>{},
                           .descriptors = {log.descriptor(), log.descriptor(), listener.get()}});
  });
  spawn(runtime_.io, reap_watchdog(std::move(watchdog)));
}

// While etcd is out of reach no new deadline comes, and that is when the watchdog matters.
Task<void> WatchdogFence::replace_killed_watchdogs() {
  for (;;) {
    co_await runtime_.clock.sleep(watchdog_check_interval);
    if (deadline_ == no_deadline) break;
    if (const auto error = co_await error_from(instruct())) spdlog::error("{}", error->message);
  }
  is_supervising_ = false;
}

}  // namespace airlock::cluster
