#include <set>
#include "tests/support/catch.hpp"

#include "events/ids.hpp"
#include "projections/projector.hpp"
#include "projections/tables.hpp"
#include "projections/views.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

/// A log with sandboxes of two tenants, some deleted, and commands in various phases.
struct History {
  explicit History(std::uint64_t seed) : dice(seed) {
    for (int count = 0; count < 40; ++count) add_sandbox();
  }

  void add_sandbox() {
    now += Duration(dice.below(2));
    const std::string id = make_id(id_prefix::sandbox, now, random);
    const std::string tenant = dice.one_in(4) ? "other" : "ours";
    Events events{event_of<Sandbox>(id, 1, id, SandboxCreated{tenant}, now)};
    const std::string session = make_id_within(id, id_prefix::process, now, random);
    const std::vector<Session::Fact> life{SessionCreated{tenant, id}, SessionStarting{},
                                          SessionStarted{7}, SessionExited{}};
    const std::size_t reached = dice.below(life.size() + 1);
    for (std::size_t step = 0; step < reached; ++step) {
      events.push_back(event_of<Session>(session, step + 1, id, life[step], now));
    }
    if (reached == 2 || reached == 3) live_sessions.insert(session);
    if (dice.one_in(3)) {
      events.push_back(event_of<Sandbox>(id, 2, id, StateReached{SandboxPhase::deleted}, now));
    } else if (tenant == "ours") {
      listed.emplace(now, id);
    }
    REQUIRE(log.commit({&events, 1}).front().error() == nullptr);
  }

  Dice dice;
  RandomSource random = [this](std::size_t count) { return dice.bytes(count); };
  Instant now = some_time;
  MemoryStore store;
  EventLog log{store, project};
  std::set<std::pair<Instant, std::string>, std::greater<>> listed;
  std::set<std::string> live_sessions;
};

TEST_CASE("a state with any text and metadata is stored whole, and as a rebuild would store it") {
  MemoryStore store;
  EventLog log(store, project);
  const Json metadata = GENERATE(Json::object(), Json(), Json{{"deep", {1, "two", nullptr}}});
  const Events events{
      event_of<Sandbox>("sbx_1", 1, "sbx_1", SandboxCreated{"ours", {"seed", "é", metadata}}),
      event_of<Sandbox>("sbx_1", 2, "sbx_1",
                        StateReached{SandboxPhase::failed, Reason{"died", "\xff"}})};
  REQUIRE(log.commit({&events, 1}).front().error() == nullptr);
  Sandbox folded;
  for (const Event& event : log.read_stream("sbx_1")) fold(folded, event);
  CHECK(Json(Views(store).find<Sandbox>("sbx_1")) == Json(folded));
  const auto stored = store.entries;
  rebuild_projections(store, log);
  CHECK(store.entries == stored);
}

TEST_CASE("pages give a tenant's sandboxes newest first, each once") {
  const std::uint64_t seed = GENERATE(range(1, 9));
  CAPTURE(seed);
  const History history(seed);
  const Views views(history.store);
  std::vector<std::pair<Instant, std::string>> seen;
  for (std::optional<std::string> after = ""; after;) {
    const Page<Sandbox> page = views.sandboxes("ours", {seed, *after});
    REQUIRE((page.items.size() == seed || (!page.items.empty() && !page.next)));
    for (const Sandbox& sandbox : page.items) seen.emplace_back(sandbox.created_at, sandbox.id);
    after = page.next;
  }
  CHECK(std::ranges::equal(seen, history.listed));
  const std::vector<std::string> live = views.live_session_ids();
  CHECK(std::set(live.begin(), live.end()) == history.live_sessions);
}

TEST_CASE("a rebuild from the log gives the same bytes") {
  const std::uint64_t seed = GENERATE(range(1, 5));
  CAPTURE(seed);
  History history(seed);
  const auto live = history.store.entries;

  SECTION("on request") {
    history.store.entries[table::state("sbx_stray")] = "{}";
    rebuild_projections(history.store, history.log);
  }
  SECTION("when another version wrote them") {
    history.store.entries[table::state("sbx_stray")] = "{}";
    history.store.entries[std::string(table::progress)] = encode_ordinal(0) + encode_ordinal(0);
    catch_up_projections(history.store, history.log);
  }
  CHECK(history.store.entries == live);
}

TEST_CASE("a start reads no event that the projections already hold") {
  History history(1);
  for (auto& [key, value] : history.store.entries) {
    if (key.starts_with("log/record/")) value = "unreadable";
  }
  CHECK_NOTHROW(catch_up_projections(history.store, history.log));
  CHECK_THROWS(rebuild_projections(history.store, history.log));
}

}  // namespace
}  // namespace airlock::testing
