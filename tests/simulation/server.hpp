#pragma once

#include "base/event_loop.hpp"
#include "service/core.hpp"
#include "service/core_surroundings.hpp"
#include "tests/simulation/fake_host.hpp"
#include "tests/simulation/flaky_store.hpp"

namespace airlock::simulation {

/// All that outlives a server. Output and secrets are real files in `folder`.
struct Computer {
  Computer(World& world, std::string name, const Path& folder, GuestHistory& history)
      : site(world, std::move(name)), data(folder), host(site, data, history) {}

  Site site;
  DataDirectory data;
  FakeHost host;
  FlakyStore store{site};
  Views views{store.synced};
};

/// One life of the server process. Destroying it is a crash: none of its pending work is done.
class Server {
 public:
  explicit Server(Computer& computer);
  Server(const Server&) = delete;
  ~Server() { abandon_work(); }

  void open_core(const CoreSettings& settings);
  /// Gives one of the four threads a turn. False if none has work.
  bool step();
  /// Starts a client's or an operator's call. A refusal is only traced.
  void call(Task<void> task);
  /// After this, what the pending work refers to may be destroyed.
  void abandon_work();

  int calls_in_flight = 0;
  bool serving = false;
  bool draining = false;
  bool exited = false;

 private:
  Task<void> count_down_after(Task<void> task);

  Computer& computer_;
  EventLoop io_;
  EventLoop pool_;
  EventLoop log_;
  std::array<EventLoop*, 4> order_{&io_, &pool_, &log_, nullptr};
  Condition changed_{io_.get_executor()};
  bool is_abandoned_ = false;

 public:
  Runtime runtime{io_.get_executor(), pool_.get_executor(), pool_.get_executor(), computer_.site};
  std::optional<Core> core;
};

}  // namespace airlock::simulation
