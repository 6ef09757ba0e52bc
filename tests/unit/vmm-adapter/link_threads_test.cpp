// A link on real threads. Catch's checks are for the main thread, which is the I/O thread here.

#include "tests/support/catch.hpp"

#include "base/concurrency.hpp"
#include "base/run_on.hpp"
#include "base/threads.hpp"
#include "tests/support/echo_agent.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

Task<void> echo_for_ever(BulkPipe bulk) {
  const auto speak = [&]() -> Task<void> {
    for (;;) co_await bulk.pipe->write(std::string(50'000, 'x'));
  };
  const auto listen = [&]() -> Task<void> {
    for (;;) co_await bulk.pipe->read();
  };
  co_await run_on(bulk.thread, both(speak(), listen()));
}

BulkPipe open_echo(Guest& guest, const Runtime& runtime) {
  return guest.open_bulk_pipe(runtime, "pipe", Json::object());
}

TEST_CASE("run_on passes on a task's outcome, and outlasts the task when it is cancelled") {
  Threads threads;
  const Runtime runtime = threads.runtime();
  const auto own_thread = []() -> Task<std::thread::id> { co_return std::this_thread::get_id(); };
  const auto fail = []() -> Task<void> {
    throw Failure(Errc::conflict, "no");
    co_return;
  };
  int running = 0;
  const auto hang = [&]() -> Task<void> {
    ++running;
    const ScopeExit leave([&] { --running; });
    Condition never(co_await asio::this_coro::executor);
    for (;;) co_await never.wait();
  };
  const auto test = [&]() -> Task<void> {
    const std::thread::id there = co_await run_on(runtime.data_thread(), own_thread());
    CHECK(there != std::this_thread::get_id());
    const std::optional<Error> error = co_await error_from(run_on(runtime.data_thread(), fail()));
    CHECK(error.value().code == Errc::conflict);
    for (int round = 0; round < 1000; ++round) {
      const auto quick = [&] { return discard(run_on(runtime.data_thread(), own_thread())); };
      co_await either(run_on(runtime.data_thread(), run_on(runtime.io, hang())), quick());
      co_await either(run_on(runtime.data_thread(), hang()), quick());
      co_await either(quick(), quick());
      REQUIRE(running == 0);
    }
  };
  threads.run(test());
}

TEST_CASE("a link loses no byte when it moves to a data thread in the middle of its work") {
  Threads threads;
  const Runtime runtime = threads.runtime();
  const std::string bytes = Dice(1).bytes(400'000);
  const auto test = [&](int calls_before) -> Task<void> {
    EchoAgent agent;
    const std::shared_ptr<Guest> guest = co_await agent.link();
    const auto call = [&](std::size_t number) -> Task<void> {
      Json fields = {{"number", number}};
      const Json answer = co_await guest->call("echo", std::move(fields), bytes);
      CHECK(answer["number"] == number);
    };
    const auto work = [&](std::size_t index) -> Task<void> {
      if (index % 3 == 0) co_return co_await for_each_concurrently(5, 2, call);
      std::string echoed;
      if (index % 3 == 1) {
        const auto pipe = guest->open_pipe("pipe", Json::object());
        echoed = co_await converse_over(*pipe, bytes);
      } else {
        co_await for_each_concurrently(calls_before, 1, call);
        const BulkPipe bulk = open_echo(*guest, runtime);
        CHECK(bulk.thread != runtime.io);
        echoed = co_await run_on(bulk.thread, converse_over(*bulk.pipe, bytes));
      }
      CHECK((echoed == bytes));
    };
    co_await for_each_concurrently(12, 12, work);
  };
  for (int calls_before = 0; calls_before < 4; ++calls_before) threads.run(test(calls_before));
}

TEST_CASE("the end of a link reaches its users on every thread") {
  Threads threads;
  const Runtime runtime = threads.runtime();
  const std::string ending = GENERATE("closed", "hung up", "garbled");
  const auto test = [&]() -> Task<void> {
    EchoAgent agent;
    const std::shared_ptr<Guest> guest = co_await agent.link();
    const auto work = [&](std::size_t index) -> Task<void> {
      if (index > 0) {
        const auto error = co_await error_from(echo_for_ever(open_echo(*guest, runtime)));
        CHECK(error.value().code == Errc::link_lost);
        co_return;
      }
      for (int count = 0; count < 3; ++count) co_await guest->call("echo", Json::object(), {});
      if (ending == "closed") guest->close();
      if (ending == "hung up") agent.hang_up();
      const auto error = co_await error_from(discard(guest->call("garble", Json::object(), {})));
      CHECK(error.value().code == Errc::link_lost);
    };
    co_await for_each_concurrently(12, 12, work);
    const std::optional<std::string> violation = co_await guest->closed();
    CHECK(violation.has_value() == (ending == "garbled"));
    const auto late = co_await error_from(echo_for_ever(open_echo(*guest, runtime)));
    CHECK(late.value().code == Errc::link_lost);
  };
  for (int round = 0; round < 10; ++round) threads.run(test());
}

TEST_CASE("a bulk pipe is cancelled when it is dropped, unless both sides have finished") {
  Threads threads;
  const Runtime runtime = threads.runtime();
  EchoAgent agent;
  const auto test = [&]() -> Task<void> {
    const std::shared_ptr<Guest> guest = co_await agent.link();
    for (int round = 0; round < 20; ++round) {
      co_await either(echo_for_ever(open_echo(*guest, runtime)),
                      discard(guest->call("echo", Json::object(), {})));
      const BulkPipe whole = open_echo(*guest, runtime);
      co_await run_on(whole.thread, converse_over(*whole.pipe, "last words"));
    }
    // The agent takes frames in order, so it has then seen all that came before.
    const BulkPipe last = open_echo(*guest, runtime);
    co_await run_on(last.thread, last.pipe->opened());
    CHECK(agent.cancelled_pipes == 20);
  };
  threads.run(test());
}

TEST_CASE("shutting down unwinds the work that is spread over threads") {
  EchoAgent agent;
  Threads threads;
  const Runtime runtime = threads.runtime();
  int running = 0;
  const auto carry = [&](std::shared_ptr<Guest> guest) -> Task<void> {
    ++running;
    const ScopeExit leave([&] { --running; });
    co_await echo_for_ever(open_echo(*guest, runtime));
  };
  const auto test = [&]() -> Task<void> {
    const std::shared_ptr<Guest> guest = co_await agent.link();
    for (int count = 0; count < 8; ++count) spawn(runtime.io, carry(guest));
    for (int count = 0; count < 8; ++count) co_await guest->call("echo", Json::object(), {});
  };
  threads.run(test());
  CHECK(running == 8);
  threads.shut_down();
  CHECK(running == 0);
}

}  // namespace
}  // namespace airlock::testing
