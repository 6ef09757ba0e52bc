#include "tests/simulation/simulation.hpp"

#include "tests/simulation/checks.hpp"
#include "tests/simulation/token_holders.hpp"

namespace airlock::simulation {
namespace {

constexpr int disturbances = 25;
constexpr std::size_t settling_steps_max = 200'000;
// Longer than any chain of slow steps, retries and idle stages.
constexpr Duration settling_time = 6min;

Task<void> recover(Server& server) {
  server.exited = (co_await error_from(server.core->recover())).has_value();
  server.serving = !server.exited;
}

Task<void> shut_down(Server& server, bool suspend) {
  server.draining = true;
  co_await error_from(server.core->drain(suspend));
  server.exited = true;
}

Task<void> work_on(const Core& core, Front::Work work) { co_await work(core); }

class Simulation final : public Front {
 public:
  Simulation(std::uint64_t seed, const Path& folder, bool tracing)
      : world_(seed, tracing), computer_(world_, "host", folder, history_) {
    settings_.warm_machines = world_.pick({0, 0, 1, 3});
    settings_.starts_at_once = world_.pick({1, 4});
    settings_.admission.machines = world_.pick({2, 3, 100});
    settings_.admission.queue_length = world_.pick({1, 100});
    history_.has_old_agents = world_.dice.one_in(6);
  }

  Verdict run() {
    return verdict_on(world_, {&computer_}, [this] {
      endure_faults();
      wind_down();
    });
  }

  [[nodiscard]] std::vector<const Views*> views() const override { return {&views_}; }

  void call(Route /*route*/, Work work) override {
    server_->call(work_on(*server_->core, std::move(work)));
  }

 private:
  void endure_faults() {
    restart();
    world_.fault_rarity = world_.pick({0, 100, 30, 15});
    for (int left = disturbances; left > 0 && !world_.violation; --left) {
      proceed(world_.dice.below(world_.pick({10, 60, 200, 1000})),
              world_.pick<Duration>({2ms, 50ms, 1s, 10s}));
      disturb();
      if (server_->serving && world_.dice.one_in(4)) holders_.send_new();
    }
    world_.fault_rarity = 0;
  }

  void wind_down() {
    settle();
    if (world_.dice.one_in(4)) shut_down_and_come_back();
    if (world_.violation) return;
    clients_.delete_everything();
    settle();
    restart();
    settle();
    drain(false);
    checks_.nothing_is_left();
    if (world_.violation) return;
    checks_.history();
    check_answers(world_, *this, history_, clients_.requests);
    clients_.guest_calls.check(history_);
  }

  void shut_down_and_come_back() {
    std::vector<std::string> running = views_.live_sandbox_ids();
    std::erase_if(running, [this](const std::string& id) {
      const auto sandbox = views_.find<Sandbox>(id);
      // One that a slow step has held up can have its timeout still to come.
      const bool times_out =
          sandbox.deadline && sandbox.deadline->at <= world_.now() + 2 * settling_time;
      return sandbox.phase != SandboxPhase::running || times_out;
    });
    drain(true);
    for (const auto& [path, folder] : host_.folders) {
      world_.require(!folder.vm || path.parent_path() == data_.scratch(), "a shutdown leaves no VM",
                     path.native());
    }
    restart();
    settle();
    for (const std::string& id : running) {
      world_.require(views_.find<Sandbox>(id).phase == SandboxPhase::running,
                     "a start brings back what ran", id);
    }
  }

  void disturb() {
    const std::size_t roll = world_.dice.below(100);
    if (roll < 6) {
      restart(roll < 1);
    } else if (roll < 9) {
      host_.kill(std::next(host_.folders.begin(),
                           static_cast<int>(world_.dice.below(host_.folders.size())))
                     ->first);
    } else if (!server_->serving) {
      return;
    } else if (roll < 11 && !server_->draining) {
      begin_shutdown(true);
    } else if (roll < 22) {
      clients_.retry();
    } else {
      clients_.send_new();
    }
  }

  void restart(bool with_host = false) {
    world_.note(with_host ? "the power is cut" : "the server is killed");
    server_.reset();
    if (with_host) host_.kill_all();
    server_.emplace(computer_).open_core(settings_);
    spawn(server_->runtime.io, recover(*server_));
  }

  void begin_shutdown(bool suspend) {
    world_.note("the server shuts down");
    spawn(server_->runtime.io, shut_down(*server_, suspend));
  }

  /// True if the time was over before the steps were.
  bool proceed(std::size_t steps, Duration time) {
    for (const Instant limit = world_.now() + time; steps > 0 && !world_.violation; --steps) {
      if (server_->exited || computer_.store.crashed_in_write) restart();
      // Timers also fire while there is work in hand.
      if (world_.dice.one_in(50)) world_.advance(world_.now() + 1ms);
      if (!server_->step() && !world_.advance(limit)) return true;
    }
    return false;
  }

  void settle() {
    world_.trace("SETTLE");
    world_.require(proceed(settling_steps_max, settling_time), "all comes to rest", "it spins");
    world_.require(server_->serving && !server_->draining, "starts and shutdowns end", "one hangs");
    world_.require(server_->calls_in_flight == 0, "every call is answered", "some still wait");
    checks_.at_rest();
    holders_.check(*server_->core);
    const auto machines = std::ranges::count_if(host_.folders, [this](const auto& entry) {
      return entry.second.vm && entry.first.parent_path() == data_.sandboxes();
    });
    world_.require(machines <= settings_.admission.machines, "admission holds", "too many VMs");
  }

  void drain(bool suspend) {
    begin_shutdown(suspend);
    const Instant limit = world_.now() + settling_time;
    for (std::size_t steps = settling_steps_max; steps > 0 && !server_->exited; --steps) {
      if (!server_->step() && !world_.advance(limit)) break;
    }
    world_.require(server_->exited, "starts and shutdowns end", "the last one hangs");
  }

  World world_;
  GuestHistory history_;
  Computer computer_;
  const DataDirectory& data_ = computer_.data;
  const Views& views_ = computer_.views;
  FakeHost& host_ = computer_.host;
  CoreSettings settings_;
  Clients clients_{world_, *this};
  TokenHolders holders_{world_, *this};
  Checks checks_{computer_};
  std::optional<Server> server_;
};

}  // namespace

Verdict verdict_on(World& world, const std::vector<const Computer*>& computers,
                   const std::function<void()>& run) {
  const Result<Done> outcome = attempt([&] { return run(), Done{}; });
  if (const Error* error = outcome.error()) world.require(false, "nothing throws", error->message);
  Verdict verdict{.violation = world.violation, .tally = world.tally};
  for (const Computer* computer : computers) {
    for (const auto& [key, value] : computer->store.synced.entries) {
      verdict.fingerprint = verdict.fingerprint * 31 + std::hash<std::string>()(value);
    }
  }
  for (const auto& [what, count] : world.tally)
    verdict.fingerprint = verdict.fingerprint * 31 + count;
  return verdict;
}

Verdict simulate(std::uint64_t seed, const Path& folder, bool tracing) {
  remove_path(folder);
  make_folder(DataDirectory(folder).secrets());
  return Simulation(seed, folder, tracing).run();
}

}  // namespace airlock::simulation
