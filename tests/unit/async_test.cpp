#include <catch2/catch.hpp>
#include <thread>

#include "events/support/threads.hpp"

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

}  // namespace
}  // namespace airlock::testing
