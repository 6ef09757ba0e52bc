#include "tests/support/catch.hpp"

#include "projections/expiry.hpp"
#include "projections/projector.hpp"
#include "projections/views.hpp"
#include "replay-tools/log_verifier.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

/// One node's log.
struct NodeLog {
  template <class State>
  Result<Done> try_add(const std::string& stream, const std::string& sandbox,
                       const typename State::Fact& fact) {
    const Events events{event_of<State>(stream, log.read_stream(stream).size() + 1, sandbox, fact)};
    return log.commit({&events, 1}).front();
  }

  void tell(const std::string& sandbox, const Sandbox::Fact& fact) {
    try_add<Sandbox>(sandbox, sandbox, fact).value();
  }

  void claim(std::uint64_t sequence, const std::string& sandbox) {
    const Events events{
        event_of<IdempotencyKey>("key_a", sequence, sandbox, KeyClaimed{.sandbox = sandbox})};
    log.commit({&events, 1}).front().value();
  }

  /// With an entry in every table that a living sandbox can be in.
  void fill(const std::string& id, std::optional<Ancestry> ancestry = {}) {
    tell(id, SandboxCreated{.tenant = "ours", .ancestry = std::move(ancestry)});
    try_add<Operation>("op_" + id, id, OperationCreated{"ours", id}).value();
    tell(id, SnapshotTaken{{.id = "snap_" + id, .sandbox = id, .name = "named"}});
    const std::string heir = "proc_heir_" + id;
    try_add<Session>(heir, id, SessionCreated{"ours", id, {}, Inheritance{"proc_elsewhere"}})
        .value();
    try_add<Session>(heir, id, SessionStarting{}).value();
  }

  /// Takes the sandbox from `from`, as a move does.
  void take(const std::string& id, NodeLog& from) {
    const SandboxMoved moved{.epoch = from.log.epoch_of(id) + 1};
    const std::uint64_t sequence = from.log.read_stream(id).size() + 1;
    log.import_chain(id, from.log.read_chain(id), {event_of<Sandbox>(id, sequence, id, moved)});
    remove_history_at_once(from.store, from.log, id);
  }

  void check_soundness() {
    CHECK(replay::verify_log({store, log, DataDirectory("none")}).fault.value_or("none") == "none");
    const auto live = store.entries;
    rebuild_projections(store, log);
    CHECK(store.entries == live);
  }

  [[nodiscard]] std::vector<std::uint64_t> epochs_along(const std::string& id) const {
    std::vector<std::uint64_t> epochs;
    for (const Record& record : log.read_chain(id)) {
      epochs.push_back(Json::parse(record.bytes).at("epoch"));
    }
    return epochs;
  }

  MemoryStore store;
  EventLog log{store, project};
};

const std::string traveller = "sbx_traveller";

TEST_CASE("an imported chain keeps its bytes and hashes, and takes one write") {
  NodeLog from;
  NodeLog to;
  to.fill("sbx_resident");
  from.fill(traveller);
  const std::vector<Record> sent = from.log.read_chain(traveller);
  const int writes = to.store.writes;
  to.take(traveller, from);
  CHECK(to.store.writes == writes + 1);

  const std::vector<Record> arrived = to.log.read_chain(traveller);
  REQUIRE(arrived.size() == sent.size() + 1);
  for (std::size_t index = 0; index < sent.size(); ++index) {
    CHECK(arrived[index].bytes == sent[index].bytes);
    CHECK(arrived[index].hash == sent[index].hash);
  }
  const Views views(to.store);
  CHECK(views.live_sandbox_ids() == std::vector<std::string>{"sbx_resident", traveller});
  CHECK(views.snapshot("snap_" + traveller).has_value());
  CHECK(views.find<Session>("proc_heir_" + traveller).in_guest());
  to.check_soundness();
}

TEST_CASE("an import that is refused stores nothing") {
  NodeLog from;
  NodeLog to;
  from.fill(traveller);
  std::vector<Record> records = from.log.read_chain(traveller);
  std::string id = traveller;
  Events more;
  std::string refusal = "failed_precondition";
  SECTION("a changed event") { records[1].bytes.replace(records[1].bytes.find("ours"), 4, "mine"); }
  SECTION("a changed hash") { records.back().hash[0] ^= 1; }
  SECTION("a gap") { records.erase(records.begin() + 1); }
  SECTION("no beginning") { records.erase(records.begin()); }
  SECTION("another order") { std::swap(records[1], records[2]); }
  SECTION("another sandbox's chain") { id = "sbx_other"; }
  SECTION("a further event out of sequence") {
    more = {event_of<Sandbox>(id, 1, id, SandboxMoved{.epoch = 2})};
    refusal = "version_conflict";
  }
  SECTION("a chain that is there") {
    to.log.import_chain(id, records, {});
    refusal = "conflict";
  }
  SECTION("a chain that retention is removing") {
    to.log.import_chain(id, records, {});
    begin_removing_history(to.store, to.log, id, 1);
    refusal = "conflict";
  }
  const auto before = to.store.entries;
  CHECK(refusal_of([&] { to.log.import_chain(id, records, more); }) == refusal);
  CHECK(to.store.entries == before);
}

TEST_CASE("events carry their owner's epoch, also after a restart and a return") {
  NodeLog first;
  NodeLog second;
  CHECK(first.log.epoch_of(traveller) == 0);
  first.tell(traveller, SandboxCreated{"ours"});
  CHECK(first.log.epoch_of(traveller) == 1);
  second.take(traveller, first);
  CHECK(first.log.epoch_of(traveller) == 0);

  EventLog reopened(second.store, project);
  const Events more{event_of<Operation>("op_a", 1, traveller, OperationCreated{"ours", traveller})};
  reopened.commit({&more, 1}).front().value();
  second.tell("sbx_native", SandboxCreated{"ours"});
  CHECK(second.epochs_along("sbx_native") == std::vector<std::uint64_t>{1});

  first.take(traveller, second);
  first.tell(traveller, SandboxUsed{});
  CHECK(first.epochs_along(traveller) == std::vector<std::uint64_t>{1, 2, 2, 3, 3});
  CHECK(first.log.epoch_of(traveller) == 3);
  first.check_soundness();
  second.check_soundness();
}

TEST_CASE("a closed chain refuses whole appends, and no others, until it is opened") {
  NodeLog node;
  node.tell(traveller, SandboxCreated{"ours"});
  node.log.set_closed(traveller, true);
  const std::vector<Events> appends{
      {event_of<Sandbox>("sbx_a", 1, "sbx_a", SandboxCreated{"ours"}),
       event_of<Operation>("op_a", 1, traveller, OperationCreated{"ours", traveller})},
      {event_of<Sandbox>("sbx_b", 1, "sbx_b", SandboxCreated{"ours"})}};
  std::vector<Result<Done>> results = node.log.commit(appends);
  CHECK(refusal_of([&] { return results[0].value(); }) == "service_unavailable");
  CHECK(refusal_of([&] { return results[1].value(); }) == "none");
  CHECK(Views(node.store).live_sandbox_ids() == std::vector<std::string>{"sbx_b", traveller});

  node.log.set_closed(traveller, false);
  CHECK(node.log.commit({appends.data(), 1}).front().error() == nullptr);
  CHECK(node.log.read_chain(traveller).size() == 2);
}

TEST_CASE("a living sandbox's history goes in one write, and leaves no trace") {
  NodeLog from;
  NodeLog node;
  from.fill(traveller, Ancestry{"sbx_parent"});
  from.claim(1, traveller);
  from.try_add<Session>("proc_finished", traveller, SessionCreated{"ours", traveller}).value();
  from.try_add<Session>("proc_finished", traveller, SessionExited{.output = {5}}).value();
  node.take(traveller, from);

  const int writes = node.store.writes;
  remove_history_at_once(node.store, node.log, traveller);
  CHECK(node.store.writes == writes + 1);
  std::string keys;
  for (const auto& [key, value] : node.store.entries) keys += key + ' ';
  CHECK(keys == "log/format log/position log/removed view/progress ");
  node.check_soundness();
}

TEST_CASE("a key stands for its latest claim, whichever sandboxes come and go") {
  NodeLog here;
  NodeLog there;
  here.fill("sbx_later");
  here.claim(20'001, "sbx_later");
  there.fill("sbx_earlier");
  there.claim(20'000, "sbx_earlier");
  const auto claimant = [&] {
    here.check_soundness();
    return Views(here.store).find<IdempotencyKey>("key_a").latest.sandbox;
  };
  here.take("sbx_earlier", there);
  CHECK(claimant() == "sbx_later");
  there.take("sbx_later", here);
  CHECK(claimant() == "sbx_earlier");
  here.take("sbx_later", there);
  CHECK(claimant() == "sbx_later");
}

}  // namespace
}  // namespace airlock::testing
