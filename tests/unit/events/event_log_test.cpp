#include "events/log/event_log.hpp"

#include <sys/resource.h>

#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "base/event_loop.hpp"
#include "events/log/log_writer.hpp"
#include "events/log/rocks_store.hpp"
#include "events/sandbox.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

void project_nothing(Transaction& /*transaction*/, std::span<const Event> /*events*/,
                     std::uint64_t /*at*/) {}

Event note(const char* stream, std::uint64_t sequence, const char* sandbox = "sbx_a") {
  return event_of<Sandbox>(stream, sequence, sandbox, OperationSettled{"op_é"});
}

std::vector<std::string> commit_all(EventLog& log, const std::vector<Events>& appends) {
  std::vector<std::string> outcomes;
  for (Result<Done>& result : log.commit(appends)) {
    outcomes.push_back(refusal_of([&] { return result.value(); }));
  }
  return outcomes;
}

TEST_CASE("events come back unchanged from a log that was opened again") {
  const TemporaryFolder folder;
  const Events written{note("sbx_a", 1), note("op_1", 1), note("sbx_a", 2)};
  {
    const auto store = open_rocks_store(folder.path);
    EventLog log(*store, project_nothing);
    REQUIRE(commit_all(log, {written}).front() == "none");
  }
  const auto store = open_rocks_store(folder.path);
  EventLog log(*store, project_nothing);
  CHECK(log.read_stream("sbx_a") == Events{written[0], written[2]});
  CHECK(log.read_stream("sbx_a", 1) == Events{written[2]});
  CHECK(log.read_stream("sbx_").empty());
  CHECK(commit_all(log, {{note("sbx_a", 2)}, {note("sbx_a", 3)}}) ==
        std::vector<std::string>{"version_conflict", "none"});
  CHECK(log.read_chain("sbx_a").back().position == 4);
}

TEST_CASE("a log can be followed though its files outnumber the soft limit on descriptors") {
  const TemporaryFolder folder;
  open_rocks_store(folder.path)->write({{"key", "value"}});
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const ScopeExit restore([&] { setrlimit(RLIMIT_NOFILE, &usual); });
  const rlimit none{0, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
  CHECK(follow_rocks_store(folder.path)->get("key") == "value");
}

TEST_CASE("an append is stored whole or not at all, whatever its neighbours in the batch do") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  const auto outcomes = commit_all(log, {{note("key_1", 1)},
                                         {note("sbx_b", 1, "sbx_b"), note("key_1", 1, "sbx_b")},
                                         {note("sbx_a", 2)},
                                         {note("sbx_a", 1)}});
  CHECK(outcomes ==
        std::vector<std::string>{"none", "version_conflict", "version_conflict", "none"});
  CHECK(log.read_stream("sbx_b").empty());
  CHECK(log.read_chain("sbx_b").empty());
  CHECK(log.read_chain("sbx_a").back().position == 2);
}

TEST_CASE("a sandbox's chain covers all its streams, and does not depend on other sandboxes") {
  const auto hashes = [](const std::vector<Events>& appends) {
    MemoryStore store;
    EventLog log(store, project_nothing);
    commit_all(log, appends);
    std::vector<std::string> chain{std::string(sha256_bytes, 0)};
    for (const Record& record : log.read_chain("sbx_a")) {
      CHECK(record.hash == sha256(chain.back() + record.bytes));
      CHECK(Json::parse(record.bytes).at("link") == chain.size());
      chain.push_back(record.hash);
    }
    return chain;
  };
  const auto alone = hashes({{note("sbx_a", 1), note("op_1", 1)}, {note("proc_1", 1)}});
  CHECK(alone.size() == 4);
  CHECK(alone == hashes({{note("sbx_b", 1, "sbx_b")},
                         {note("sbx_a", 1)},
                         {note("sbx_b", 2, "sbx_b"), note("op_1", 1), note("proc_1", 1)}}));
}

TEST_CASE("the stored form of an event stays as it is") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  commit_all(log, {{note("sbx_a", 1)}});
  CHECK(log.read_chain("sbx_a").front().bytes ==
        R"({"data":{"operation":"op_é"},"epoch":1,"link":1,"principal":"tester",)"
        R"("request_id":"req_1","sandbox":"sbx_a","sequence":1,"stream":"sbx_a",)"
        R"("time":"2023-11-14T22:13:20.000Z","type":"sandbox.operation_settled","version":1})");
}

TEST_CASE("a failed write fails every append in it, and the log goes on afterwards") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  store.before_write = [] { throw Failure(Errc::capacity_unavailable, "the disk is full"); };
  CHECK(commit_all(log, {{note("sbx_a", 1)}, {note("sbx_a", 1)}}) ==
        std::vector<std::string>(2, "capacity_unavailable"));
  store.before_write = nullptr;
  CHECK(commit_all(log, {{note("sbx_a", 1)}}).front() == "none");
  CHECK(log.read_chain("sbx_a").size() == 1);
}

TEST_CASE("no event can follow one that was staged and then not stored") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  REQUIRE(commit_all(log, {{note("sbx_a", 1)}}).front() == "none");
  SECTION("since its append was refused") {
    CHECK(commit_all(log, {{note("sbx_a", 2), note("sbx_a", 4)}}).front() == "version_conflict");
  }
  SECTION("since the write failed") {
    store.before_write = [] { throw Failure(Errc::capacity_unavailable, "the disk is full"); };
    CHECK(commit_all(log, {{note("sbx_a", 2)}}).front() == "capacity_unavailable");
    store.before_write = nullptr;
  }
  CHECK(commit_all(log, {{note("sbx_a", 3)}, {note("sbx_a", 2)}, {note("sbx_a", 2)}}) ==
        std::vector<std::string>{"version_conflict", "none", "version_conflict"});
}

TEST_CASE("no event can follow one that has been removed") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  REQUIRE(commit_all(log, {{note("sbx_a", 1), note("op_1", 1)}}).front() == "none");
  Transaction removal(store);
  EventLog::begin_removal(removal, "sbx_a");
  log.remove_events(removal, "sbx_a", 2);
  EventLog::end_removal(removal, "sbx_a");
  store.write(removal.changes());
  CHECK(commit_all(log, {{note("key_1", 1), note("op_1", 2)}}).front() == "version_conflict");
}

TEST_CASE("all that waits is committed with one sync, and answered after it") {
  MemoryStore store;
  EventLog log(store, project_nothing);
  EventLoop loop;
  LogWriter writer(log, loop.get_executor());
  const int writes_before = store.writes;
  std::vector<int> writes_at_answer;
  for (std::uint64_t sequence = 1; sequence <= 100; ++sequence) {
    writer.append({note("sbx_a", sequence)}, [&](const Result<Done>& result) {
      writes_at_answer.push_back(result.error() == nullptr ? store.writes - writes_before : -1);
    });
  }
  CHECK(writes_at_answer.empty());
  loop.run();
  CHECK(writes_at_answer == std::vector<int>(100, 1));
}

TEST_CASE("what a newer Airlock wrote is refused") {
  MemoryStore store;
  store.entries["log/format"] = "3";
  CHECK_THROWS_WITH(EventLog(store, project_nothing), ContainsSubstring("use a newer Airlock"));

  Event event = note("sbx_a", 1);
  event.version = 2;
  CHECK_THROWS_WITH(decode_fact<Sandbox::Fact>(event), ContainsSubstring("use a newer Airlock"));
  event.version = 1;
  event.type = "sandbox.teleported";
  CHECK_THROWS_WITH(decode_fact<Sandbox::Fact>(event), ContainsSubstring("use a newer Airlock"));
}

}  // namespace
}  // namespace airlock::testing
