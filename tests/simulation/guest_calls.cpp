#include "tests/simulation/guest_calls.hpp"

#include <fmt/core.h>

#include "service/files/file_requests.hpp"
#include "tests/simulation/clients.hpp"

namespace airlock::simulation {
namespace {

// A call may wait for a sandbox that sleeps, so the client hangs up after this long.
constexpr Duration call_timeout = 20s;
constexpr int attempts_in_a_row = 3;

Task<void> before_hanging_up(const Core& core, Task<void> call) {
  return discard(core.runtime().clock.finishes_within(call_timeout, std::move(call)));
}

Task<void> send_input(const Core& core, Session session, std::optional<std::uint64_t> offset,
                      std::string text, bool& is_acknowledged) {
  if (offset) {
    co_await core.sessions().write_input({tenant}, session, *offset, text, false);
  } else {
    co_await core.sessions().feed({}, session, std::nullopt, text, false);
  }
  is_acknowledged = true;
}

}  // namespace

std::string GuestCalls::new_text() { return fmt::format("<{:05}>", ++lines_made_); }

void GuestCalls::append(const Sandbox& sandbox) {
  Line& line = appends_.emplace_back(Line{new_text(), sandbox.id});
  // Left to chance alone, few incarnations would end in the middle of a call.
  const bool reboots = world_.dice.one_in(3);
  front_.call({sandbox.id}, [this, &line, reboots](const Core& core) {
    Task<void> appending = before_hanging_up(core, insist(core, line));
    if (!reboots) return appending;
    return together(std::move(appending), reboot(core, line.sandbox));
  });
}

void GuestCalls::retry() {
  if (appends_.empty()) return;
  Line& line = appends_[world_.dice.below(appends_.size())];
  front_.call({line.sandbox}, [this, &line](const Core& core) {
    return before_hanging_up(core, insist(core, line));
  });
}

Task<void> GuestCalls::insist(const Core& core, Line& line) {
  for (int left = attempts_in_a_row; left > 0; --left) {
    const std::optional<Error> error = co_await error_from(send_append(core, line));
    if (!error) co_return;
    world_.trace(line.text + " is refused:", error->message);
    if (reason_from(*error, "").code == "outcome_unknown") {
      world_.require(line.attempts > 1, "only a retry has an unknown outcome", line.text);
      co_return;
    }
    co_await core.runtime().clock.sleep(world_.pick<Duration>({1ms, 1s}));
  }
}

Task<void> GuestCalls::send_append(const Core& core, Line& line) {
  ++line.attempts;
  const std::vector<FileWrite> files{{"file", line.text, true}};
  co_await core.files().write({{tenant}, line.sandbox}, Idempotency{line.text, ""}, files, false);
  line.is_acknowledged = true;
}

Task<void> GuestCalls::reboot(const Core& core, std::string sandbox) {
  using enum OperationKind;
  co_await core.runtime().clock.sleep(world_.pick<Duration>({2ms, 3ms, 500ms}));
  for (const OperationKind kind : {world_.pick({stop_sandbox, kill_sandbox}), start_sandbox}) {
    co_await core.sandboxes().request({tenant}, std::nullopt, sandbox, {kind});
  }
}

void GuestCalls::type(const Sandbox& sandbox) {
  const Views& views = *front_.views_of(sandbox.id);
  for (const std::string& id : views.live_session_ids(sandbox.id)) type(views.find<Session>(id));
}

// A command with an even pid gets its lines at offsets, and each is sent until it is acknowledged.
// Another gets each line once with no offset, as from a terminal.
void GuestCalls::type(const Session& session) {
  if (!session.pid || !session.command.accepts_input) return;
  const bool has_offsets = *session.pid % 2 == 0;
  std::deque<Line>& lines = typed_[session.id];
  if (!has_offsets || lines.empty() || lines.back().is_acknowledged) {
    lines.push_back({new_text(), session.sandbox});
  }
  Line& line = lines.back();
  std::optional<std::uint64_t> offset;
  if (has_offsets) offset = (lines.size() - 1) * line.text.size();
  front_.call({session.sandbox}, [session, offset, &line](const Core& core) {
    return before_hanging_up(core,
                             send_input(core, session, offset, line.text, line.is_acknowledged));
  });
}

void GuestCalls::check(const GuestHistory& history) const {
  for (const Line& line : appends_) {
    if (!line.is_acknowledged) continue;
    world_.require(history.lines_appended.contains(line.text), "an acknowledged change was made",
                   line.text);
  }
  for (const auto& [session, lines] : typed_) {
    for (const Line& line : lines) {
      if (!line.is_acknowledged) continue;
      world_.require(history.lines_typed.contains(line.text), "acknowledged input has arrived",
                     line.text);
    }
  }
}

}  // namespace airlock::simulation
