#include "projections/expiry.hpp"

#include "tests/support/catch.hpp"

#include "events/ids.hpp"
#include "projections/projector.hpp"
#include "projections/views.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

struct AgingLog {
  template <class State>
  Result<Done> try_add(const std::string& stream, const std::string& sandbox,
                       const typename State::Fact& fact) {
    now += Duration(1);
    const Events earlier = log.read_stream(stream);
    const std::uint64_t sequence = earlier.empty() ? 1 : earlier.back().sequence + 1;
    const Events events{event_of<State>(stream, sequence, sandbox, fact, now)};
    return log.commit({&events, 1}).front();
  }

  void tell(const std::string& sandbox, const Sandbox::Fact& fact) {
    try_add<Sandbox>(sandbox, sandbox, fact).value();
  }

  std::string create(std::optional<std::string> parent = {}) {
    const std::string id = make_id(id_prefix::sandbox, now, random);
    SandboxCreated created{"ours"};
    if (parent) created.ancestry = Ancestry{*parent};
    tell(id, created);
    try_add<Operation>(make_id_within(id, id_prefix::operation, now, random), id,
                       OperationCreated{"ours", id})
        .value();
    return id;
  }

  void remove(const std::string& sandbox) { tell(sandbox, StateReached{SandboxPhase::deleted}); }

  std::string start(const std::string& sandbox, std::optional<Inheritance> inheritance = {}) {
    const std::string id = make_id_within(sandbox, id_prefix::process, now, random);
    try_add<Session>(id, sandbox, SessionCreated{"ours", sandbox, {}, inheritance}).value();
    try_add<Session>(id, sandbox, SessionStarting{}).value();
    return id;
  }

  std::string run(const std::string& sandbox, std::uint64_t length,
                  std::optional<Inheritance> inheritance = {}) {
    const std::string id = start(sandbox, std::move(inheritance));
    try_add<Session>(id, sandbox, SessionExited{.output = {length}}).value();
    return id;
  }

  void claim(const std::string& key, const std::string& sandbox) {
    try_add<IdempotencyKey>(key, sandbox, KeyClaimed{.sandbox = sandbox}).value();
  }

  [[nodiscard]] bool is_held(const std::string& sandbox) const {
    return history_needed_until(store, sandbox) == Instant::max();
  }

  Dice dice{1};
  RandomSource random = [this](std::size_t count) { return dice.bytes(count); };
  Instant now = some_time;
  MemoryStore store;
  EventLog log{store, project};
};

TEST_CASE("removed chains leave no trace, and a rebuild gives the same bytes") {
  const std::uint64_t seed = GENERATE(range(1, 13));
  CAPTURE(seed);
  AgingLog aging{.dice = Dice(seed)};
  Dice& dice = aging.dice;
  std::vector<std::string> sandboxes;
  std::string process;
  while (sandboxes.size() < 8) {
    const bool is_copy = !sandboxes.empty() && dice.one_in(2);
    const std::string id = is_copy ? aging.create(sandboxes.back()) : aging.create();
    sandboxes.push_back(id);
    if (is_copy) aging.run(id, 1, Inheritance{process});
    process = aging.run(id, 5);
    if (dice.one_in(2)) aging.try_add<Session>(process, id, SessionOutputExpired{}).value();
    for (int claims = 0; claims < 2; ++claims) aging.claim(dice.one_in(2) ? "key_a" : "key_b", id);
    aging.tell(id, SnapshotTaken{{"snap_" + id, id}});
    aging.remove(id);
    aging.tell(id, SnapshotDeleted{"snap_" + id});
  }

  while (!sandboxes.empty()) {
    std::swap(sandboxes[dice.below(sandboxes.size())], sandboxes.back());
    const std::string id = sandboxes.back();
    sandboxes.pop_back();
    const std::size_t limit = 1 + dice.below(9);
    bool more = begin_removing_history(aging.store, aging.log, id, limit);
    CHECK(aging.try_add<Operation>("op_late", id, OperationClaimed{}).error() != nullptr);
    // As after a crash and an upgrade.
    if (dice.one_in(2)) rebuild_projections(aging.store, aging.log);
    CHECK(aging.log.chains_being_removed() == std::vector{id});
    while (more) more = go_on_removing_history(aging.store, aging.log, id, limit);
    end_removing_history(aging.store, id);

    const auto live = aging.store.entries;
    rebuild_projections(aging.store, aging.log);
    REQUIRE(aging.store.entries == live);
    std::uint64_t records = 0;
    aging.log.scan(0,
                   [&](const Record& record) { return ++records, record.event().sandbox != id; });
    CHECK(records + aging.log.removed_count() == aging.log.last_position());
    const Events claims = aging.log.read_stream("key_a");
    CHECK(Views(aging.store).find<IdempotencyKey>("key_a").claims ==
          (claims.empty() ? 0 : claims.back().sequence));
  }
  std::string keys;
  for (const auto& [key, value] : aging.store.entries) keys += key + ' ';
  CHECK(keys == "log/format log/position log/removed view/progress ");
}

TEST_CASE("a chain is kept for as long as something needs it") {
  AgingLog aging;
  const std::string id = aging.create();
  const std::string process = aging.run(id, 1);
  CHECK(aging.is_held(id));
  aging.remove(id);

  SECTION("an idempotency key") {
    aging.claim("key_a", id);
    CHECK(history_needed_until(aging.store, id) == aging.now + idempotency_window);
  }
  SECTION("a snapshot") {
    aging.tell(id, SnapshotTaken{{"snap_a", id}});
    CHECK(aging.is_held(id));
    aging.tell(id, SnapshotDeleted{"snap_a"});
  }
  SECTION("a command whose end is not recorded yet") {
    const std::string open = aging.start(id);
    CHECK(aging.is_held(id));
    aging.try_add<Session>(open, id, SessionExited{}).value();
  }
  SECTION("a copy that is being created") {
    const std::string child = aging.create(id);
    CHECK(aging.is_held(id));
    aging.tell(child, StateReached{SandboxPhase::running});
  }
  SECTION("a copy that has inherited a process, and then its snapshot") {
    const std::string child = aging.create(id);
    aging.run(child, 0, Inheritance{process});
    aging.tell(child, StateReached{SandboxPhase::running});
    CHECK(aging.is_held(id));
    aging.tell(child, SnapshotTaken{{"snap_a", child}});
    aging.remove(child);
    CHECK(aging.is_held(id));
    aging.tell(child, SnapshotDeleted{"snap_a"});
  }
  CHECK_FALSE(aging.is_held(id));
}

TEST_CASE("a child's chain is kept until the fork that made it has ended") {
  AgingLog aging;
  const std::string parent = aging.create();
  const std::string child = aging.create(parent);
  aging.tell(parent, OperationQueued{.operation = "op_a", .children = {child}});
  aging.remove(child);
  CHECK(aging.is_held(child));
  aging.tell(parent, OperationSettled{"op_a"});
  CHECK_FALSE(aging.is_held(child));
}

TEST_CASE("output falls due in the order of exits, and only once") {
  AgingLog aging;
  const std::string id = aging.create();
  const std::string first = aging.run(id, 1);
  aging.run(id, 0);
  aging.start(id);
  const std::string second = aging.run(id, 1);
  const Instant cutoff = aging.now;
  aging.run(id, 1);

  const DuePage due = output_due(aging.store, cutoff, "", 10);
  CHECK(due.ids == std::vector{first, second});
  CHECK(due.next == aging.now);
  const DuePage page = output_due(aging.store, cutoff, "", 1);
  CHECK(output_due(aging.store, cutoff, page.last_place, 1).ids == std::vector{second});
  aging.try_add<Session>(first, id, SessionOutputExpired{}).value();
  CHECK(output_due(aging.store, cutoff, "", 10).ids == std::vector{second});
}

}  // namespace
}  // namespace airlock::testing
