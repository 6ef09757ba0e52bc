#include "tests/support/catch.hpp"

#include "network/attempt_tally.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

using net::AttemptTally;

TEST_CASE("a day's flood is counted in full, in about one small event a minute") {
  AttemptTally tally;
  std::uint64_t made = 0;
  std::uint64_t counted = 0;
  int events = 0;
  for (Instant now = some_time; now < some_time + std::chrono::hours(24); ++events) {
    for (int port = 0; port < 20; ++port, ++made) tally.add({.port = port, .count = 1});
    tally.add({.port = 443, .allowed = true, .count = 1});
    now += tally.delay(now);
    const NetworkObserved event = tally.take(now);
    REQUIRE(std::ssize(event.attempts) == AttemptTally::rows_max + 1);
    counted += event.other_denied + AttemptTally::rows_max;
  }
  CHECK(counted == made);
  CHECK(std::abs(events - (24 * 60 + AttemptTally::burst)) <= 2);
}

TEST_CASE("a burst keeps its names, and what could not be named is not allowed") {
  AttemptTally tally;
  std::set<std::string> tried;
  for (std::string name;
       tally.has_room_to_allow(name = fmt::format("host{}.test", tried.size()));) {
    tried.insert(name);
    for (const bool allowed : {true, false})
      tally.add({.name = name, .allowed = allowed, .count = 1, .sent_bytes = 7});
  }
  CHECK(tried.size() > 2000);
  const NetworkObserved event = tally.take(some_time);
  std::map<bool, std::set<std::string>> named;
  for (const NetworkAttempts& row : event.attempts) named[row.allowed].insert(row.name);
  for (const HostAttempts& row : event.other_hosts) named[row.allowed].insert(row.host);
  CHECK(named[true] == tried);
  CHECK(named[false] == tried);
  CHECK(event.other_hosts.back().sent_bytes == 7);
  CHECK(tally.has_room_to_allow("next.test"));
}

TEST_CASE("requests that read cannot push one that writes out of the record") {
  AttemptTally tally;
  for (int page = 0; page < 200; ++page)
    tally.add(InterceptedRequests{"a.test", "GET", std::to_string(page), 200, {}, 1});
  tally.add(InterceptedRequests{"a.test", "DELETE", "/all", 204, {}, 1});
  const NetworkObserved event = tally.take(some_time);
  CHECK(event.requests.back().path == "/all");
  CHECK(event.requests.size() + event.other_requests == 201);
}

}  // namespace

}  // namespace airlock::testing
