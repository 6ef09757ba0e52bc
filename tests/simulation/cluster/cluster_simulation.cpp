#include "tests/simulation/cluster/cluster_simulation.hpp"

#include <ranges>
#include "tests/simulation/checks.hpp"
#include "tests/simulation/cluster/fleet_checks.hpp"
#include "tests/simulation/cluster/router.hpp"
#include "tests/simulation/cluster/upsets.hpp"

namespace airlock::simulation {
namespace {

constexpr std::size_t cluster_steps_max = 1'000'000;
// Longer than any chain of takeovers, retries and idle stages.
constexpr Duration cluster_settling_time = 6min;
constexpr Duration brief_settling_time = 1min;
constexpr int roomy = 100;

class ClusterSimulation {
 public:
  ClusterSimulation(std::uint64_t seed, const Path& folder, bool tracing)
      : world_(seed, tracing), fleet_(world_, folder) {
    CoreSettings& core = fleet_.core_settings;
    core.warm_machines = world_.pick({0, 0, 0, 1});
    core.admission.machines = world_.pick({2, roomy, roomy});
    core.keep_history = 12h;
    fleet_.node_settings.lease = world_.pick({10s, 30s});
    fleet_.node_settings.upload_interval = world_.pick<Duration>({0s, 15s, 60s});
    if (world_.dice.one_in(2)) {
      world_.note("takeover is automatic");
      fleet_.node_settings.takeover = cluster::Takeover::automatic;
      for (const FleetNode& node : fleet_.nodes) chronicle_.excuse(node.name());
    } else {
      world_.note("takeover is manual");
    }
    clients_.create_rarity = 4;
  }

  Verdict run() {
    std::vector<const Computer*> computers;
    computers.reserve(fleet_.nodes.size());
    for (const FleetNode& node : fleet_.nodes) computers.push_back(&node.computer);
    using Self = ClusterSimulation;
    Verdict verdict = verdict_on(world_, computers, [this] {
      for (const auto stage : {&Self::work_under_faults, &Self::repeat_creates, &Self::drain_a_node,
                               &Self::lose_a_disk_at_rest, &Self::count_writes_of_commands,
                               &Self::delete_everything, &Self::expire_under_faults}) {
        if (!world_.violation) (this->*stage)();
      }
    });
    for (FleetNode& node : fleet_.nodes) node.kill();
    return verdict;
  }

 private:
  [[nodiscard]] bool uploads_as_it_runs() const {
    return fleet_.node_settings.upload_interval > Duration::zero();
  }

  using Files = std::optional<std::pair<std::string, decltype(Disk::lines)>>;

  [[nodiscard]] Files disk_of(const std::string& id) const {
    for (const FleetNode& node : fleet_.nodes) {
      const auto& folders = node.computer.host.folders;
      const auto found = folders.find(node.computer.data.sandboxes() / id);
      if (found != folders.end() && found->second.disk)
        return std::pair(found->second.disk->last_writer, found->second.disk->lines);
    }
    return std::nullopt;
  }

  void work_under_faults() {
    for (FleetNode& node : fleet_.nodes) node.start();
    proceed(cluster_steps_max, world_.pick<Duration>({0s, 2s, 2s}));
    endure_faults(50, [this] { world_.dice.one_in(6) ? clients_.retry() : clients_.send_new(); });
  }

  void endure_faults(int rounds, const std::function<void()>& work) {
    world_.fault_rarity = world_.pick({0, 0, 300, 50});
    fleet_.network.fault_rarity = world_.pick({0, 300, 50, 20});
    const std::size_t upset_rarity = world_.pick({2, 4, 8});
    for (; rounds > 0 && !world_.violation; --rounds) {
      proceed(world_.dice.below(world_.pick({30, 300, 1000, 5000})),
              world_.pick<Duration>({5ms, 100ms, 2s, 15s}));
      world_.dice.one_in(upset_rarity) ? upsets_.cause_one() : work();
    }
    world_.fault_rarity = fleet_.network.fault_rarity = 0;
    proceed(cluster_steps_max, Upsets::length_max + 1s);
    for (FleetNode& node : fleet_.nodes) upsets_.set_draining(node, false);
    settle();
  }

  void repeat_creates() {
    for (Request& request : clients_.requests) {
      if (request.route.creates) clients_.send_again(request);
    }
    settle();
  }

  void drain_a_node() {
    const bool has_room = fleet_.core_settings.admission.machines == roomy;
    std::vector<Sandbox> steady = router_.sandboxes();
    std::erase_if(steady, [](const Sandbox& sandbox) {
      return sandbox.phase != SandboxPhase::running || sandbox.deadline ||
             !sandbox.spec.policy.stages.empty();
    });
    for (const Sandbox& sandbox : steady) clients_.run_command(sandbox, 10'000);
    proceed(cluster_steps_max, 1s);
    FleetNode& node = fleet_.any();
    upsets_.set_draining(node, true);
    settle();
    if (has_room) {
      world_.require(checks_.chains_on(node).empty(), "a drain ends", node.name());
      for (const Sandbox& before : steady) {
        const Sandbox after = find(before.id);
        world_.require(
            after.phase == SandboxPhase::running && after.incarnation == before.incarnation,
            "what ran before a drain runs on", before.id);
      }
    }
    upsets_.set_draining(node, false);
    proceed(cluster_steps_max, 10s + fleet_.node_settings.upload_interval);
  }

  void lose_a_disk_at_rest() {
    FleetNode& node = fleet_.any();
    std::vector<Sandbox> owned;
    for (const std::string& id : checks_.chains_on(node)) owned.push_back(find(id));
    std::erase_if(owned, [](const Sandbox& sandbox) {
      return sandbox.deadline || !sandbox.spec.policy.stages.empty();
    });
    std::map<std::string, Files> disks;
    for (const Sandbox& sandbox : owned) {
      if (holds_machine(sandbox)) disks[sandbox.id] = disk_of(sandbox.id);
    }
    world_.trace("LOSE AT REST", node.name());
    node.lose_disk();
    proceed(cluster_steps_max, fleet_.node_settings.lease + 5s);
    upsets_.forget(node);
    proceed(cluster_steps_max, brief_settling_time);
    node.start();
    settle();
    for (const Sandbox& before : owned) {
      const Sandbox after = find(before.id);
      const bool is_uploaded = !holds_machine(before) || uploads_as_it_runs();
      const SandboxPhase due = holds_machine(before) ? SandboxPhase::suspended : before.phase;
      world_.require(
          (after.phase == due || (!is_uploaded && after.phase == SandboxPhase::stopped)) &&
              after.snapshots.size() == before.snapshots.size(),
          "what is at rest survives its node's disk", before.id);
      if (!is_uploaded || !disks.contains(before.id)) continue;
      world_.note("work that ran survives its node's disk", before.id);
      world_.require(disk_of(before.id) == disks.at(before.id), "a quiet guest loses no file",
                     before.id);
    }
  }

  void count_writes_of_commands() {
    clients_.delete_everything();
    settle();
    const Request& creation =
        clients_.create({.template_reference = default_template, .policy = IdlePolicy{}});
    proceed(cluster_steps_max, brief_settling_time);
    world_.require(creation.answers.size() == 1, "a healthy cluster creates", creation.key);
    if (world_.violation) return;
    const cluster::Revision revision = fleet_.etcd.revision;
    const Request& command =
        clients_.run_command(find(creation.answers.begin()->second.sandbox), 1);
    proceed(cluster_steps_max, brief_settling_time);
    world_.require(
        command.answers.size() == 1 && (uploads_as_it_runs() || fleet_.etcd.revision == revision),
        "a command writes nothing to etcd", command.key);

    proceed(cluster_steps_max, 3 * brief_settling_time);
    const auto names = std::views::keys(fleet_.bucket);
    const std::vector<std::string> before(names.begin(), names.end());
    proceed(cluster_steps_max, 3 * brief_settling_time);
    const auto is_old_file = [&](const std::string& name) {
      return !name.starts_with("files/") || std::ranges::binary_search(before, name);
    };
    world_.require(std::ranges::all_of(names, is_old_file), "an idle guest uploads nothing",
                   command.key);
  }

  void delete_everything() {
    clients_.delete_everything();
    settle();
    if (world_.violation) return;
    checks_.no_files_are_stored();
    checks_.history();
    check_answers(world_, router_, fleet_.history, clients_.requests);
    clients_.guest_calls.check(fleet_.history);
  }

  // Keys hold their sandboxes for a day, which passes quickest while no server runs.
  void expire_under_faults() {
    world_.trace("A DAY PASSES");
    for (FleetNode& node : fleet_.nodes) node.kill();
    proceed(cluster_steps_max, idempotency_window + 1h);
    for (FleetNode& node : fleet_.nodes) node.start();
    endure_faults(6, [] {});
    for (FleetNode& node : fleet_.nodes) node.kill();
    proceed(cluster_steps_max, idempotency_window + 1h);
    fleet_.core_settings.warm_machines = 0;
    for (FleetNode& node : fleet_.nodes) node.start();
    settle();
    checks_.nothing_is_left();
  }

  [[nodiscard]] Sandbox find(const std::string& id) const {
    const Views* views = router_.views_of(id);
    return views != nullptr ? views->find<Sandbox>(id) : Sandbox{};
  }

  /// True if the time was over before the steps were.
  bool proceed(std::size_t steps, Duration time) {
    for (const Instant limit = world_.now() + time; steps > 0 && !world_.violation; --steps) {
      // Timers also fire while there is work in hand.
      if (world_.dice.one_in(50)) world_.advance(world_.now() + 1ms);
      if (!fleet_.step() && !world_.advance(limit)) return true;
    }
    return false;
  }

  void settle() {
    world_.trace("SETTLE");
    world_.require(proceed(cluster_steps_max, cluster_settling_time), "all comes to rest",
                   "it spins");
    checks_.at_rest();
  }

  World world_;
  Fleet fleet_;
  Chronicle chronicle_{fleet_};
  Router router_{fleet_, chronicle_};
  Clients clients_{world_, router_};
  Upsets upsets_{fleet_, chronicle_};
  FleetChecks checks_{fleet_, chronicle_};
};

}  // namespace

Verdict simulate_cluster(std::uint64_t seed, const Path& folder, bool tracing) {
  remove_path(folder);
  return ClusterSimulation(seed, folder, tracing).run();
}

std::vector<std::string> missing_from_cluster_runs(const Tally& tally) {
  std::vector<std::string> missing;
  for (const char* expected :
       {"takeover is manual", "takeover is automatic", "a sandbox moves", "a move cuts a stream",
        "a drain ends", "a server is killed", "a node is cut off", "etcd is down", "S3 is down",
        "a disk is lost", "a node is forgotten", "the fence freezes a node",
        "the fence thaws a node", "a running node is expelled", "a lost sandbox keeps its memory",
        "a lost sandbox keeps an earlier disk", "a side branch is recorded",
        "work that ran survives its node's disk"}) {
    if (!tally.contains(expected)) missing.emplace_back(expected);
  }
  return missing;
}

}  // namespace airlock::simulation
