#include "service/commit_queue.hpp"

#include "tests/support/catch.hpp"

#include "base/threads.hpp"

namespace airlock::testing {
namespace {

/// Requests that keep their permits until the end, and how many of each tenant have got one.
struct HeldCommits {
  Task<void> hold(std::string tenant, std::string sandbox) {
    const CommitQueue::Permit permit = co_await queue.acquire(tenant, std::move(sandbox));
    ++inside[tenant];
    co_await ended.until([this] { return has_ended; });
  }

  Task<void> send(std::string tenant, int count, std::function<std::string(int)> sandbox_of) {
    for (int number = 0; number < count; ++number) {
      ++open;
      spawn(runtime.io, counted(hold(tenant, sandbox_of(number))));
    }
    co_await runtime.clock.sleep(Duration(1));
  }

  Task<void> counted(Task<void> request) {
    refused += (co_await error_from(std::move(request))).has_value() ? 1 : 0;
    --open;
  }

  void run(Task<void> body) {
    const auto end = [this]() -> Task<void> {
      has_ended = true;
      ended.notify();
      while (open > 0) co_await runtime.clock.sleep(Duration(1));
    };
    threads.run(finally(std::move(body), end()));
  }

  struct StillClock final : Clock {
    explicit StillClock(Clock& real) : timers(real) {}
    [[nodiscard]] Instant now() const override { return Instant(std::chrono::hours(1)); }
    Alarm after(Duration delay, std::function<void()> ring) override {
      return timers.after(delay, std::move(ring));
    }
    Clock& timers;
  };

  Threads threads;
  StillClock clock{threads.runtime().clock};
  Runtime runtime{threads.runtime().io, {}, {}, clock};
  CommitQueue queue{runtime, 1000};
  Condition ended{runtime.io};
  std::map<std::string, int> inside;
  int open = 0;
  int refused = 0;
  bool has_ended = false;
};

std::string own_sandbox(int number) { return std::to_string(number); }

TEST_CASE("requests to one sandbox, and creates, leave places for the tenant's others") {
  HeldCommits commits;
  const auto body = [&]() -> Task<void> {
    co_await commits.send("a", 300, [](int /*number*/) { return "crowded"; });
    CHECK(commits.inside["a"] == 2);
    co_await commits.send("a", 300, [](int /*number*/) { return ""; });
    CHECK(commits.inside["a"] == 2 + 16);
    CHECK(commits.refused == 300 - 16 - (500 - 298));
    co_await commits.send("a", 100, own_sandbox);
    CHECK(commits.inside["a"] == 48);
    CHECK(commits.refused == 300 - 16 - (500 - 298));
  };
  commits.run(body());
}

TEST_CASE("a tenant gets few places while another is active") {
  HeldCommits commits;
  const auto body = [&]() -> Task<void> {
    co_await commits.send("calm", 1, own_sandbox);
    co_await commits.send("loud", 100, own_sandbox);
    co_await commits.send("calm", 1, own_sandbox);
    CHECK(commits.inside == std::map<std::string, int>{{"calm", 2}, {"loud", 4}});
  };
  commits.run(body());
  CHECK(commits.inside["loud"] == 100);
}

}  // namespace
}  // namespace airlock::testing
