#include "replay-tools/log_verifier.hpp"

#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "events/log/log_keys.hpp"
#include "projections/projector.hpp"
#include "projections/tables.hpp"
#include "replay-tools/playback.hpp"
#include "replay-tools/rebuild.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/memory_store.hpp"

namespace airlock::testing {
namespace {

/// Positions 1, 2 and 4 are the parent's, and 3 and 5 its child's.
struct ParentAndChild {
  explicit ParentAndChild(bool cites_truly = true) {
    add("sbx_parent", 1, SandboxCreated{"default"});
    add("sbx_parent", 2, StateReached{SandboxPhase::running});
    const std::string cited = to_hex(cites_truly ? log.chain_head("sbx_parent") : sha256("other"));
    add("sbx_child", 1, SandboxCreated{.ancestry = Ancestry{"sbx_parent", cited}});
    add("sbx_parent", 3, StateReached{SandboxPhase::paused});
    add("sbx_child", 2, StateReached{SandboxPhase::running});
  }

  void add(const std::string& sandbox, std::uint64_t sequence, const Sandbox::Fact& fact) {
    Events events{{sandbox, sequence, sandbox}};
    encode_fact(fact, events[0]);
    log.commit({&events, 1})[0].value();
  }

  replay::LogReport verify() const {
    return replay::verify_log({store, log, DataDirectory("none")});
  }
  std::string fault() const { return verify().fault.value_or("none"); }

  MemoryStore store;
  EventLog log{store, project};
};

TEST_CASE("verify counts what a sound log holds") {
  const replay::LogReport report = ParentAndChild().verify();
  CAPTURE(report.fault.value_or(""));
  CHECK_FALSE(report.fault.has_value());
  CHECK(std::tuple(report.events, report.chains, report.citations) == std::tuple(5U, 2U, 1U));
}

TEST_CASE("a lost node excuses missing text only in events from before its loss") {
  ParentAndChild logged;
  logged.log.keep_text_apart(random_bytes);
  const auto run = [&](const std::string& session) {
    Events events{{session, 1, "sbx_parent"}};
    encode_fact(Session::Fact{SessionCreated{"default", "sbx_parent", {{"echo"}}}}, events[0]);
    logged.log.commit({&events, 1})[0].value();
    return logged.log.records_of_stream(session).at(0);
  };
  Record before = run("proc_before");
  logged.add("sbx_parent", 4, SandboxMoved{"a", "b", 2, Loss{"a", 4}});
  Record after = run("proc_after");

  const replay::Archive archive{logged.store, logged.log, DataDirectory("none")};
  CHECK(archive.accounts_for_text(after));
  before.typed_text.clear();
  after.typed_text.clear();
  CHECK(archive.accounts_for_text(before));
  CHECK_FALSE(archive.accounts_for_text(after));
}

TEST_CASE("verify notices any changed byte and any missing key of the log") {
  ParentAndChild logged;
  const auto sound = logged.store.entries;
  for (const auto& [key, value] : sound) {
    if (!key.starts_with("log/") || key == "log/format") continue;
    for (std::size_t index = 0; index < value.size(); ++index) {
      logged.store.entries[key][index] ^= 1;
      const std::string fault = logged.fault();
      INFO(to_hex(key) << " at byte " << index << ": " << fault);
      REQUIRE(fault != "none");
      if (key.starts_with(log_key::records)) {
        const auto position = decode_ordinal(key.substr(log_key::records.size()));
        REQUIRE_THAT(fault, ContainsSubstring("position " + std::to_string(position)));
      }
      logged.store.entries[key] = value;
    }
    logged.store.entries.erase(key);
    CHECK(logged.fault() != "none");
    logged.store.entries = sound;
  }
}

TEST_CASE("verify names the event that an index lacks, or that is gone") {
  const auto [key, named] = GENERATE(Catch::Generators::table<std::string, std::string>(
      {{log_key::stream("sbx_parent") + encode_ordinal(2), "position 2"},
       {log_key::chain("sbx_child") + encode_ordinal(2), "position 5"},
       {log_key::record(2), "position 2"},
       {log_key::record(5), "position 5"}}));
  ParentAndChild logged;
  logged.store.entries.erase(key);
  CHECK_THAT(logged.fault(), ContainsSubstring(named));
}

TEST_CASE("verify holds a copy to the hash that it cites") {
  CHECK_THAT(ParentAndChild(false).fault(),
             ContainsSubstring("position 3") && ContainsSubstring("cites"));
}

TEST_CASE("verify accepts each step of retention, but no chain that went without it") {
  ParentAndChild logged;
  const auto step = [&](const auto& work) {
    Transaction transaction(logged.store);
    work(transaction);
    logged.store.write(transaction.changes());
    CHECK(logged.fault() == "none");
  };
  step([](Transaction& changes) { EventLog::begin_removal(changes, "sbx_parent"); });
  for (int link = 1; link <= 3; ++link) {
    step([&](Transaction& changes) { logged.log.remove_events(changes, "sbx_parent", 1); });
  }
  step([](Transaction& changes) { EventLog::end_removal(changes, "sbx_parent"); });
  CHECK(logged.verify().citations_of_removed == 1);
  logged.store.entries.erase("log/removed");
  CHECK_THAT(logged.fault(), ContainsSubstring("it has taken 5 events, but 2"));
}

TEST_CASE("mending restores wrong, missing and stray projections") {
  const TemporaryFolder folder;
  ParentAndChild logged;
  const auto sound = logged.store.entries;
  logged.store.entries[table::state("sbx_parent")] = "{}";
  logged.store.entries[table::state("sbx_stray")] = "{}";
  logged.store.entries.erase(table::state("sbx_child"));
  CHECK(replay::mend_projections(logged.store, logged.log, folder.path / "scratch") == 3);
  CHECK(logged.store.entries == sound);
}

TEST_CASE("an asciicast joins a character that two chunks share") {
  const Session session;
  replay::Asciicast cast(session);
  CHECK(cast.add({Channel::out, "a\xe2\x82"}, Instant(Duration(1500))) == "[1.500,\"o\",\"a\"]\n");
  CHECK(cast.add({Channel::out, "\xac\n"}, Instant(Duration(7))) == "[1.500,\"o\",\"€\\r\\n\"]\n");
  CHECK(cast.finish().empty());
}

}  // namespace
}  // namespace airlock::testing
