#include "service/history/retention.hpp"

#include <spdlog/spdlog.h>

#include "projections/expiry.hpp"
#include "service/history/record_requests.hpp"

namespace airlock {
namespace {

constexpr std::size_t expiry_batch = 64;
// Commits wait while these are erased.
constexpr std::size_t events_erased_at_once = 256;

constexpr Duration retention_rest_min = std::chrono::seconds(1);
constexpr Duration retention_rest_max = std::chrono::hours(1);
constexpr Duration retention_retry_delay = std::chrono::minutes(1);
// Each pass looks at the chains that are still needed again, so many of them make passes rarer.
constexpr Duration rest_per_needed_chain{10};

/// Names the sessions whose output may have to go, from before their events until it has gone.
Path expiry_journal(const DataDirectory& data) { return data.root() / "expiring.json"; }

/// The sessions that the journal names, or all that have output if it is damaged.
std::vector<std::string> sessions_in_journal(const DataDirectory& data, const std::string& text) {
  auto named = attempt([&] { return Json::parse(text).get<std::vector<std::string>>(); });
  if (named.error() == nullptr && std::ranges::all_of(named.value(), is_session_id)) {
    return named.value();
  }
  spdlog::warn("{} is damaged, so all output is checked", expiry_journal(data).string());
  std::vector<std::string> all;
  for (const std::string& sandbox : list_folder(data.root() / "output")) {
    for (std::string& id : list_folder(data.output(sandbox, ""))) all.push_back(std::move(id));
  }
  return all;
}

}  // namespace

Task<void> Retention::start() {
  const auto was_cut_short = [&] {
    return exists(expiry_journal(services_.data)) || !services_.log.chains_being_removed().empty();
  };
  const CoreSettings& settings = services_.settings;
  if (settings.keep_output || settings.keep_history || co_await services_.on_pool(was_cut_short)) {
    spawn(services_.runtime.io, run());
  }
}

Task<void> Retention::run() {
  for (;;) {
    if (const std::optional<Error> error = co_await error_from(pass())) {
      spdlog::warn("retention will be tried again: {}", error->message);
      co_await services_.runtime.clock.sleep(retention_retry_delay);
    } else if (services_.settings.keep_output || services_.settings.keep_history) {
      co_await rest();
    } else {
      co_return;
    }
  }
}

Task<void> Retention::pass() {
  next_due_ = Instant::max();
  chains_needed_ = 0;
  std::vector<std::string> half_removed;
  {
    // A purge uses the same journal.
    const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
    co_await services_.on_pool([&] {
      position_ = services_.log.last_position();
      half_removed = services_.log.chains_being_removed();
      remove_expired_output();
    });
  }
  for (const std::string& sandbox : half_removed) {
    const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
    co_await finish_removal(sandbox, true);
  }
  if (const auto keep = services_.settings.keep_history) co_await expire_history(*keep);
  if (const auto keep = services_.settings.keep_output) co_await expire_output(*keep);
}

// What ends from now on is kept for at least the shorter setting, so nothing need wake this sooner.
Task<void> Retention::rest() {
  Clock& clock = services_.runtime.clock;
  const CoreSettings& settings = services_.settings;
  const Duration longest =
      std::min({settings.keep_output.value_or(retention_rest_max),
                settings.keep_history.value_or(retention_rest_max), retention_rest_max});
  const Duration shortest = retention_rest_min + chains_needed_ * rest_per_needed_chain;
  for (bool has_news = false; !has_news;) {
    co_await clock.sleep(std::max(shortest, std::min(longest, next_due_ - clock.now())));
    std::optional<std::uint64_t> position;  // If it cannot be read, the pass says why.
    co_await error_from(services_.on_pool([&] { position = services_.log.last_position(); }));
    has_news = clock.now() >= next_due_ || position != position_;
  }
}

void Retention::note_due(Instant at, Duration keep) {
  if (at != Instant::max()) next_due_ = std::min(next_due_, at + keep);
}

Task<void> Retention::expire_output(Duration keep) {
  const Instant cutoff = services_.runtime.clock.now() - keep;
  DuePage due;
  do {
    const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
    due = co_await services_.on_pool(
        [&] { return output_due(log_.store, cutoff, due.last_place, expiry_batch); });
    if (!due.ids.empty()) co_await expire_sessions(due.ids, {});
  } while (due.ids.size() == expiry_batch);
  note_due(due.next, keep);
}

Task<void> Retention::expire_now(std::vector<std::string> sessions, Cause cause) {
  for (std::span<const std::string> left = sessions; !left.empty();) {
    const std::span<const std::string> batch = left.first(std::min(expiry_batch, left.size()));
    const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
    co_await expire_sessions({batch.begin(), batch.end()}, cause);
    left = left.subspan(batch.size());
  }
}

Task<void> Retention::expire_record(std::string sandbox, Cause cause) {
  const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
  co_await erase_record(services_, std::move(sandbox), {}, std::move(cause));
}

Task<void> Retention::expire_sessions(std::vector<std::string> sessions, Cause cause) {
  co_await services_.on_pool([&] {
    remove_expired_output();  // Finishes an earlier attempt that failed.
    replace_file(expiry_journal(services_.data), to_text(sessions));
  });
  co_await finally(record_expiry(sessions, cause),
                   services_.on_pool([this] { remove_expired_output(); }));
}

// All at once, so that they share a sync.
Task<void> Retention::record_expiry(std::span<const std::string> sessions, const Cause& cause) {
  if (sessions.size() == 1) {
    co_await services_.entities.submit(sessions.front(), SessionOutputExpired{}, cause);
    co_return;
  }
  const std::size_t half = sessions.size() / 2;
  co_await together(record_expiry(sessions.first(half), cause),
                    record_expiry(sessions.subspan(half), cause));
}

void Retention::remove_expired_output() const {
  const std::optional<std::string> journal = read_file(expiry_journal(services_.data));
  if (!journal) return;
  for (const std::string& id : sessions_in_journal(services_.data, *journal)) {
    const auto session = services_.views.find<Session>(id);
    if (session.output_expired) remove_path(services_.data.output(session.sandbox, id));
  }
  remove_path(expiry_journal(services_.data));
}

Task<void> Retention::expire_history(Duration keep) {
  const Instant cutoff = services_.runtime.clock.now() - keep;
  DuePage due;
  do {
    due = co_await services_.on_pool(
        [&] { return history_due(log_.store, cutoff, due.last_place, expiry_batch); });
    for (const std::string& sandbox : due.ids) co_await remove_unless_needed(sandbox);
  } while (due.ids.size() == expiry_batch);
  note_due(due.next, keep);
}

Task<void> Retention::remove_unless_needed(std::string sandbox) {
  const Semaphore::Guard exclusive = co_await log_.maintenance.acquire();
  const Instant now = services_.runtime.clock.now();
  Instant needed_until;
  bool has_events = false;
  // On the log's thread, so that no commit can come to need the chain between check and removal.
  co_await blocking(log_.executor, [&] {
    needed_until = history_needed_until(log_.store, sandbox);
    if (needed_until > now) return;
    has_events = begin_removing_history(log_.store, services_.log, sandbox, events_erased_at_once);
  });
  if (needed_until <= now) co_return co_await finish_removal(sandbox, has_events);
  ++chains_needed_;
  note_due(needed_until);
}

Task<void> Retention::finish_removal(std::string sandbox, bool has_events) {
  while (has_events) {
    has_events = co_await blocking(log_.executor, [&] {
      return go_on_removing_history(log_.store, services_.log, sandbox, events_erased_at_once);
    });
  }
  co_await services_.on_pool(
      [&] { remove_path(services_.data.output(sandbox, "").parent_path()); });
  services_.note_change(sandbox);  // First, since the next step can succeed and still throw.
  co_await blocking(log_.executor, [&] { end_removing_history(log_.store, sandbox); });
  services_.watchers.notify(sandbox);
}

}  // namespace airlock
