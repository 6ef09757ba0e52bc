#include "tests/simulation/simulation.hpp"

#include "events/support/event_loop.hpp"
#include "tests/simulation/checks.hpp"

namespace airlock::simulation {
namespace {

constexpr int disturbances = 25;
constexpr std::size_t settling_steps_max = 200'000;
// Longer than any chain of slow steps, retries and idle stages.
constexpr Duration settling_time = 6min;

/// One life of the server process. Destroying it is a crash: none of its pending work is done.
struct Server {
  Server(World& outside, FlakyStore& store, FakeHost& host, const DataDirectory& data,
         const CoreSettings& settings)
      : world(outside),
        core({.runtime = runtime,
              .log_executor = log.get_executor(),
              .scheduling = ActorScheduling::stepped,
              .data = data,
              .secret = "secret",
              .random = [this](std::size_t count) { return world.dice.bytes(count); },
              .host_room =
                  [this] { return HostRoom{65536, world.strikes("the disk is full") ? 0 : 65536}; },
              .store = store,
              .vmm = host,
              .templates = host},
             settings) {
    world.runtime = &runtime;
    world.changed = &changed;
    spawn(runtime.io, recover());
  }

  ~Server() {
    core.stop_actors();
    log.abandon_work();
    pool.abandon_work();
    io.abandon_work();
    world.changed = nullptr;
  }

  Task<void> recover() {
    exited = (co_await error_from(core.recover())).has_value();
    serving = !exited;
  }

  Task<void> shut_down(bool suspend) {
    world.trace("DRAIN");
    draining = true;
    co_await error_from(core.drain(suspend));
    exited = true;
  }

  /// Gives one of the four threads a turn. False if none has work.
  bool step() {
    // A thread stays the favourite for a while, so that the others can fall far behind.
    if (world.dice.one_in(4)) std::swap(order[world.dice.below(4)], order[world.dice.below(4)]);
    return std::ranges::any_of(order, [this](EventLoop* loop) {
      if (loop == nullptr) return core.step_actors();
      loop->restart();
      return loop->poll_one() > 0;
    });
  }

  World& world;
  EventLoop io;
  EventLoop pool;
  EventLoop log;
  std::array<EventLoop*, 4> order{&io, &pool, &log, nullptr};
  Runtime runtime{io.get_executor(), pool.get_executor(), world};
  Condition changed{runtime.io};
  Core core;
  bool serving = false;
  bool draining = false;
  bool exited = false;
};

class Simulation {
 public:
  Simulation(std::uint64_t seed, const Path& folder, bool tracing)
      : world_(seed, tracing), data_(folder) {
    settings_.warm_machines = world_.pick({0, 0, 1, 3});
    settings_.starts_at_once = world_.pick({1, 4});
    settings_.admission.machines = world_.pick({2, 3, 100});
    settings_.admission.queue_length = world_.pick({1, 100});
  }

  Verdict run() {
    const Result<Done> outcome = attempt([this] {
      endure_faults();
      wind_down();
      return Done{};
    });
    if (const Error* error = outcome.error())
      world_.require(false, "nothing throws", error->message);
    Verdict verdict{world_.violation};
    for (const auto& [key, value] : store_.synced.entries) {
      verdict.fingerprint = verdict.fingerprint * 31 + std::hash<std::string>()(value);
    }
    return verdict;
  }

 private:
  void endure_faults() {
    restart();
    world_.fault_rarity = world_.pick({0, 100, 30, 15});
    for (int left = disturbances; left > 0 && !world_.violation; --left) {
      proceed(world_.dice.below(world_.pick({10, 60, 200, 1000})),
              world_.pick<Duration>({2ms, 50ms, 1s, 10s}));
      disturb();
    }
    world_.fault_rarity = 0;
  }

  void wind_down() {
    settle();
    if (world_.dice.one_in(4)) shut_down_and_come_back();
    if (world_.violation) return;
    clients_.delete_everything(server_->core);
    settle();
    restart();
    settle();
    drain(false);
    checks_.nothing_is_left();
    if (!world_.violation) checks_.history();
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
      spawn(world_.runtime->io, server_->shut_down(true));
    } else if (roll < 22) {
      clients_.retry(server_->core);
    } else {
      clients_.send_new(server_->core);
    }
  }

  void restart(bool with_host = false) {
    world_.trace(with_host ? "REBOOT" : "RESTART");
    server_.reset();
    clients_.calls_in_flight = 0;
    store_.crashed_in_write = false;
    for (const auto& [path, folder] : host_.folders) {
      if (with_host) host_.kill(path);
    }
    const std::size_t rarity = std::exchange(world_.fault_rarity, 0);
    server_.emplace(world_, store_, host_, data_, settings_);
    world_.fault_rarity = rarity;
  }

  /// True if the time was over before the steps were.
  bool proceed(std::size_t steps, Duration time) {
    for (const Instant limit = world_.now() + time; steps > 0 && !world_.violation; --steps) {
      if (server_->exited || store_.crashed_in_write) restart();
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
    checks_.at_rest();
    const auto machines = std::ranges::count_if(host_.folders, [this](const auto& entry) {
      return entry.second.vm && entry.first.parent_path() == data_.sandboxes();
    });
    world_.require(machines <= settings_.admission.machines, "admission holds", "too many VMs");
  }

  void drain(bool suspend) {
    spawn(world_.runtime->io, server_->shut_down(suspend));
    const Instant limit = world_.now() + settling_time;
    for (std::size_t steps = settling_steps_max; steps > 0 && !server_->exited; --steps) {
      if (!server_->step() && !world_.advance(limit)) break;
    }
    world_.require(server_->exited, "starts and shutdowns end", "the last one hangs");
  }

  World world_;
  DataDirectory data_;
  CoreSettings settings_;
  FlakyStore store_{world_};
  Views views_{store_};
  FakeHost host_{world_, data_};
  Clients clients_{world_, views_};
  Checks checks_{world_, store_.synced, views_, data_, host_, clients_};
  std::optional<Server> server_;
};

}  // namespace

Verdict simulate(std::uint64_t seed, const Path& folder, bool tracing) {
  remove_path(folder);
  make_folder(DataDirectory(folder).secrets());
  return Simulation(seed, folder, tracing).run();
}

}  // namespace airlock::simulation
