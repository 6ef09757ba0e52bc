#include <thread>
#include "tests/support/catch.hpp"

#include "base/threads.hpp"

namespace airlock::testing {
namespace {

constexpr std::chrono::hours forever{1000};

TEST_CASE("a deadline cancels nested work, lets it clean up, and leaves the caller running") {
  Threads threads;
  Clock& clock = threads.runtime().clock;
  std::string steps;
  const auto clean_up = [&]() -> Task<void> {
    co_await clock.sleep(Duration(1));
    steps += "cleaned ";
  };
  const auto inner = [&]() -> Task<void> {
    co_await clock.finishes_within(forever, finally(clock.sleep(forever), clean_up()));
    steps += "inner went on ";
  };
  const auto outer = [&]() -> Task<void> {
    steps += co_await clock.finishes_within(Duration(1), inner()) ? "in time " : "late ";
    steps += co_await clock.finishes_within(forever, clock.sleep(Duration(1))) ? "in time" : "late";
  };
  threads.run(outer());
  CHECK(steps == "cleaned late in time");
}

TEST_CASE("blocking work runs on another thread, and its error comes back") {
  Threads threads;
  const auto body = [&]() -> Task<void> {
    const Executor pool = threads.runtime().pool;
    const std::thread::id worker =
        co_await blocking(pool, [] { return std::this_thread::get_id(); });
    CHECK(worker != std::this_thread::get_id());
    co_await blocking(pool, [] { throw Failure(Errc::conflict, "from the pool"); });
  };
  CHECK_THROWS_WITH(threads.run(body()), "from the pool");
}

TEST_CASE("a semaphore serves parties in turn, each in order, and passes over one that gives up") {
  Threads threads;
  const Runtime runtime = threads.runtime();
  Semaphore semaphore(runtime.io, 1);
  std::string served;
  const auto pass = [&](std::string name) -> Task<void> {
    const Semaphore::Guard turn = co_await semaphore.acquire(name.substr(0, 1));
    served += name + ' ';
  };
  const auto body = [&]() -> Task<void> {
    Semaphore::Guard first = co_await semaphore.acquire();
    for (const char* name : {"a1", "a2", "a3", "b1", "c1", "b2"}) spawn(runtime.io, pass(name));
    CHECK(!co_await runtime.clock.finishes_within(Duration(1), pass("d1")));
    CHECK(semaphore.waiting_of("a") == 3);
    first.reset();
    co_await pass("a4");
  };
  threads.run(body());
  CHECK(served == "a1 b1 c1 a2 b2 a3 a4 ");
}

TEST_CASE("a guard releases once, when its last copy is dropped") {
  int releases = 0;
  ScopeExit first([&] { ++releases; });
  ScopeExit second = first;
  first.reset();
  CHECK((!first && second && releases == 0));
  second.reset();
  CHECK(releases == 1);
  STATIC_REQUIRE(!std::is_constructible_v<Alarm, ScopeExit>);
}

}  // namespace
}  // namespace airlock::testing
