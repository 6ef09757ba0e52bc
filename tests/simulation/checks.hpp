#pragma once

#include "tests/simulation/clients.hpp"
#include "tests/simulation/server.hpp"

namespace airlock::simulation {

/// What must hold once faults have stopped and all has settled. Violations go to the world.
struct Checks {
  explicit Checks(const Computer& computer)
      : world(computer.site.world),
        store(computer.store.synced),
        views(computer.views),
        data(computer.data),
        host(computer.host) {}

  World& world;
  const testing::MemoryStore& store;
  const Views& views;
  const DataDirectory& data;
  const FakeHost& host;

  /// The host is as the log says, and nothing is under way.
  void at_rest() const;
  /// For when everything has been deleted, and the server restarted and drained.
  void nothing_is_left() const;
  /// The log agrees with itself, and with what guests did.
  void history() const;

 private:
  void sandbox_at_rest(const Sandbox& sandbox) const;
  void chain(const std::string& sandbox, const std::vector<Record>& records) const;
  void files_and_deaths(const Events& events) const;
  void session(const Session& session) const;
  void steps(const std::vector<Record>& records) const;
  void fork(const Operation& operation) const;
};

/// The logs agree with what clients were told, but for sandboxes whose history owns up to a loss.
void check_answers(World& world, const Front& front, const GuestHistory& history,
                   const std::deque<Request>& requests);

}  // namespace airlock::simulation
