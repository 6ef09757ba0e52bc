#include "actors/rules/session_rules.hpp"

#include "tests/support/catch.hpp"

#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

TEST_CASE("a session's rules") {
  const SessionCreated created{"ours", "sbx_1"};
  const SessionStarting starting{"first"};
  const SessionStarted started{42};
  const SessionSignaled signaled{15};
  const SessionExited exited;

  struct Row {
    const char* name;
    std::vector<Session::Fact> given;
    SessionCommand when;
    const char* then;
    Duration age{};
  };
  const std::vector<Row> rows{
      {"start nothing", {}, starting, "not_found"},
      {"create twice", {created}, created, "conflict"},
      {"the first attachment", {created}, starting, "starting"},
      {"a second attachment", {created, starting}, starting, ""},
      {"an attachment after the exit", {created, starting, started, exited}, starting, ""},
      {"an attachment after a refusal", {created, starting, SessionFailed{}}, starting, ""},
      {"an attachment after a full guest",
       {created, starting, SessionDeferred{}},
       starting,
       "starting"},
      {"just in time", {created}, starting, "starting", session_start_window - Duration(1)},
      {"too late", {created}, starting, "conflict", session_start_window},
      {"reading is never too late",
       {created, starting, started},
       starting,
       "",
       session_start_window},
      {"a start after a revocation", {created, SessionRevoked{}}, starting, "conflict"},
      {"starting a port",
       {SessionCreated{.target = SessionTarget{80}}},
       starting,
       "invalid_request"},
      {"a revocation", {created, starting, started}, SessionRevoked{}, "revoked"},
      {"a repeated revocation", {created, SessionRevoked{}}, SessionRevoked{}, ""},
      {"an exit after a revocation", {created, starting, SessionRevoked{}}, exited, "exited"},
      {"a repeated start report", {created, starting, started}, started, ""},
      {"a refusal after the start", {created, starting, started}, SessionFailed{}, ""},
      {"a signal before the start", {created}, signaled, "not_found"},
      {"a signal", {created, starting, started}, signaled, "signaled"},
      {"a signal after the exit", {created, starting, started, exited}, signaled, ""},
      {"the sandbox ends before the start is known", {created, starting}, exited, "exited"},
      {"a repeated exit report", {created, starting, started, exited}, exited, ""},
  };
  for (const Row& row : rows) {
    DYNAMIC_SECTION(row.name) {
      Session session{.id = "proc_1"};
      for (const Session::Fact& fact : row.given) evolve(session, fact, some_time);
      Result<Decision<Session>> decided = decide(session, row.when, some_time + row.age);
      const Error* refusal = decided.error();
      CHECK((refusal != nullptr ? name_of(refusal->code) : types_of(decided.value().facts)) ==
            row.then);
    }
  }
}

}  // namespace
}  // namespace airlock::testing
