#include "vmm-adapter/vmm_exit.hpp"

#include <csignal>

#include "events/reason_codes.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds exit_grace{2};
constexpr std::uint64_t log_tail_bytes = 4096;

}  // namespace

Task<std::optional<int>> await_exit(Runtime runtime, const Process& process) {
  std::optional<int> status;
  const auto wait = [&]() -> Task<void> { status = co_await process.ended(); };
  if (!co_await runtime.clock.finishes_within(exit_grace, wait())) {
    process.signal(SIGKILL);
    co_await wait();
  }
  co_return status;
}

Task<Reason> reason_for_exit(Runtime runtime, Path folder, std::string vmm,
                             std::optional<int> status) {
  std::string message = vmm + " ended";
  // Firecracker's own statuses for the signals that it catches start at 148.
  if (status) {
    message += *status > 128 && *status < 148 ? " on signal " + std::to_string(*status - 128)
                                              : " with status " + std::to_string(*status);
  }
  const std::string words = co_await blocking(runtime.pool, [&] {
    const auto log = File::open_if_present(folder / machine_file::vmm_log, O_RDONLY);
    if (!log) return std::string();
    return last_words(
        log->read_at(log->size() - std::min(log->size(), log_tail_bytes), log_tail_bytes));
  });
  co_return reason_of(Death::vmm_exited, words.empty() ? message : message + ": " + words);
}

}  // namespace airlock
