#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "events/log/rocks_store.hpp"
#include "projections/expiry.hpp"
#include "projections/projector.hpp"
#include "projections/tables.hpp"
#include "projections/views.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

/// Sandboxes that have changed their states and labels, and used something now and then.
struct LabelledFleet {
  explicit LabelledFleet(std::uint64_t seed) : dice(seed) {
    for (int count = 0; count < 60; ++count) {
      SandboxCreated created{dice.one_in(5) ? "other" : "ours",
                             {dice.one_in(2) ? "seed:latest" : "base"}};
      created.spec.metadata = some_metadata();
      if (count > 0 && dice.one_in(2)) created.ancestry = Ancestry{ids[dice.below(2) % ids.size()]};
      tell(ids.emplace_back(make_id(id_prefix::sandbox, now, random)), created);
    }
    for (int count = 0; count < 150; ++count) {
      const std::string& id = ids[dice.below(ids.size())];
      if (!views.find<Sandbox>(id).exists()) continue;
      if (dice.one_in(3))
        tell(id, SandboxUpdated{.metadata = std::optional<Json>(some_metadata())});
      tell(id, StateReached{some_state()});
    }
  }

  Json some_metadata() {
    Json metadata = Json::object();
    for (const char* key : {"a", "b"}) {
      if (!dice.one_in(3)) metadata[key] = dice.below(2);
    }
    return metadata;
  }

  SandboxPhase some_state() {
    using enum SandboxPhase;
    return std::array{running, paused, suspended, stopped, failed, deleted}.at(dice.below(6));
  }

  void tell(const std::string& id, const Sandbox::Fact& fact) {
    now += Duration(dice.below(2));
    const Events events{event_of<Sandbox>(id, views.load<Sandbox>(id).sequence + 1, id, fact, now)};
    log.commit({&events, 1}).front().value();
  }

  [[nodiscard]] std::vector<std::string> listed(const SandboxFilter& filter) const {
    std::vector<std::string> found;
    for (std::optional<std::string> after = ""; after;) {
      const Page<Sandbox> page = views.sandboxes("ours", {3, *after}, filter);
      for (const Sandbox& sandbox : page.items) found.push_back(sandbox.id);
      after = page.next;
    }
    return found;
  }

  Dice dice;
  RandomSource random = [this](std::size_t count) { return dice.bytes(count); };
  Instant now = some_time;
  MemoryStore store;
  EventLog log{store, project};
  Views views{store};
  std::vector<std::string> ids;
};

TEST_CASE("the indexes of a selection give what a scan would") {
  const std::uint64_t seed = GENERATE(range(1, 6));
  CAPTURE(seed);
  LabelledFleet fleet(seed);
  std::size_t found = 0;
  for (int round = 0; round < 100; ++round) {
    SandboxSelection selection{labels_in(fleet.some_metadata())};
    while (fleet.dice.one_in(2)) selection.states.push_back(fleet.some_state());
    if (fleet.dice.one_in(3)) selection.template_name = "seed";
    if (fleet.dice.one_in(3)) selection.parent = fleet.ids[0];
    const bool with_deleted = fleet.dice.one_in(2);
    const auto scanned =
        fleet.listed({false, std::bind_front(&SandboxSelection::has, selection), with_deleted});
    REQUIRE(fleet.listed({false, {}, with_deleted, selection}) == scanned);
    found += scanned.size();
  }
  CHECK(found > 100);
}

TEST_CASE("a selection reads no sandbox that lacks one of its traits") {
  LabelledFleet fleet(1);
  const SandboxSelection selection{
      {{"a", "1"}, {"b", "0"}},
      {SandboxPhase::suspended, SandboxPhase::stopped, SandboxPhase::failed}};
  const std::vector<std::string> wanted = fleet.listed({.selection = selection});
  REQUIRE(!wanted.empty());
  for (const std::string& id : fleet.ids) {
    if (std::ranges::count(wanted, id) == 0) fleet.store.write({{table::state(id), "unreadable"}});
  }
  CHECK(fleet.listed({.selection = selection}) == wanted);
}

TEST_CASE("RocksDB finds a label whose hash ends in the highest byte") {
  const TemporaryFolder folder;
  const auto store = open_rocks_store(folder.path / "log");
  EventLog log(*store, project);
  SandboxCreated created{"ours", {.metadata = {{"which", "first"}}}};
  const std::string id = make_id(id_prefix::sandbox, some_time, random_bytes);
  const Events events{event_of<Sandbox>(id, 1, id, created, some_time)};
  log.commit({&events, 1}).front().value();
  REQUIRE(sha256("label 5 whichfirst")[15] == '\xff');
  const SandboxFilter filter{.selection = {{{"which", "first"}}}};
  CHECK(Views(*store).sandboxes("ours", {1}, filter).items.size() == 1);
}

TEST_CASE("usage is booked to the hour in which it began, and goes with its history") {
  using std::chrono::hours;
  LabelledFleet fleet(1);
  const std::string id = fleet.listed({}).front();
  const Instant first = hour_of(fleet.now);
  fleet.now = first + hours(2) + Duration(5);
  fleet.tell(id, UsageMeasured{.totals = {.cpu_us = 10}, .since = first + Duration(9)});
  fleet.tell(id, UsageMeasured{.totals = {.cpu_us = 13}, .since = first + hours(2)});
  fleet.tell(id,
             NetworkObserved{.attempts = {{.sent_bytes = 4}}, .other_hosts = {{.sent_bytes = 3}}});
  const auto booked = [&](Instant since, Instant until) {
    std::map<Instant, UsageTotals> rows;
    fleet.views.for_each_hour_of_usage("ours", since, until,
                                       [&](Instant hour, const std::string& /*id*/,
                                           const UsageTotals& used) { rows[hour] = used; });
    return rows;
  };
  using Rows = std::map<Instant, UsageTotals>;
  CHECK((booked(first, first + hours(2)) == Rows{{first, {.cpu_us = 10}}}));
  CHECK((booked(first + hours(1), Instant::max()) ==
         Rows{{first + hours(2), {.cpu_us = 3, .sent_bytes = 7}}}));

  for (const std::string& each : fleet.ids) remove_history_at_once(fleet.store, fleet.log, each);
  CHECK(booked({}, Instant::max()).empty());
  fleet.store.scan(table::selections_of("ours"), "",
                   [](std::string_view /*key*/, std::string_view left) {
                     FAIL_CHECK(left << " is left in an index");
                     return false;
                   });
}

TEST_CASE("memory counts by its mean between two readings of one process") {
  const VmReading earlier{"1", some_time, 100, 10 << 20, 0, 50};
  VmReading later{"1", some_time + Duration(2000), 130, 30 << 20, 7, 50};
  CHECK((usage_between(earlier, later) == UsageTotals{30, 2000, 40'000, 7, 0}));
  later.process = "2";
  CHECK((usage_between(earlier, later) == UsageTotals{130, 0, 0, 7, 50}));
}

}  // namespace
}  // namespace airlock::testing
