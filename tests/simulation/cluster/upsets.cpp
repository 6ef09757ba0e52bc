#include "tests/simulation/cluster/upsets.hpp"

namespace airlock::simulation {
namespace {

Task<void> carry_out_order(cluster::Node& node, std::function<Task<void>(cluster::Node&)> order) {
  co_await order(node);
}

}  // namespace

void Upsets::give(FleetNode* node, Order order) {
  if (node == nullptr || !node->listens()) return;
  node->life->server.call(carry_out_order(*node->life->node, std::move(order)));
}

void Upsets::set_draining(const FleetNode& node, bool is_draining) {
  world_.note(is_draining ? "a node is drained" : "a node is resumed", node.name());
  give(fleet_.any_that_listens(), [&node, is_draining](cluster::Node& asked) {
    return discard(asked.set_draining(node.name(), is_draining));
  });
}

void Upsets::forget(FleetNode& node) {
  const bool is_off =
      !node.life && std::ranges::none_of(node.computer.host.folders, [](const auto& entry) {
        return entry.second.vm != nullptr;
      });
  if (!is_off && fleet_.node_settings.takeover == cluster::Takeover::manual) return;
  world_.trace("FORGET", node.name());
  chronicle_.excuse(node.name());
  give(fleet_.any_that_listens(), [this, &node](cluster::Node& asked) -> Task<void> {
    co_await asked.forget(node.name());
    world_.note("a node is forgotten", node.name());
  });
}

void Upsets::move_a_sandbox(FleetNode& from) {
  const std::vector<std::string> ids = from.computer.views.live_sandbox_ids();
  if (ids.empty()) return;
  const std::string& id = ids[world_.dice.below(ids.size())];
  const std::string to = world_.dice.one_in(2) ? fleet_.any().name() : "";
  world_.note("a move is asked for", id + " to " + to);
  give(&from, [id, to](cluster::Node& owner) { return owner.move(id, to); });
}

void Upsets::keep_off(FleetNode& node, Duration time) {
  world_.schedule(time, [&node] { node.start(); });
}

// An empty disk is refused for as long as its name stands for the old one.
void Upsets::forget_until_it_joins(FleetNode& node) {
  is_replacing_a_disk_ = !node.listens();
  if (!is_replacing_a_disk_) return;
  if (!node.life) forget(node);
  world_.schedule(7s, [this, &node] { forget_until_it_joins(node); });
}

void Upsets::lose(FleetNode& node) {
  // One at a time, so that a node is left to ask.
  if (!is_replacing_a_disk_ && world_.dice.one_in(3)) {
    world_.note("a disk is lost", node.name());
    chronicle_.excuse(node.name());
    node.lose_disk();
    forget_until_it_joins(node);
  } else {
    world_.note("the power is cut", node.name());
    node.cut_power();
  }
  const Duration absence = some_time();
  keep_off(node, absence);
  const Duration timeout = fleet_.node_settings.lease + world_.pick<Duration>({-1s, 1s, 5s});
  if (!world_.dice.one_in(4)) world_.schedule(timeout, [this, &node] { forget(node); });
}

void Upsets::stop_a_server(FleetNode& node) {
  const std::size_t roll = world_.dice.below(4);
  if (roll == 0) return node.shut_down(world_.dice.one_in(2));
  if (roll == 1) {
    world_.note("a server stalls", node.name());
    node.stalled_until = world_.now() + some_time();
    return world_.schedule(node.stalled_until - world_.now(), [] {});
  }
  world_.note("a server is killed", node.name());
  node.kill();
  keep_off(node, some_time());
}

void Upsets::break_a_connection(const FleetNode& node) {
  const Duration length = some_time();
  const std::size_t roll = world_.dice.below(5);
  if (roll == 0) {
    world_.note("etcd is down");
    fleet_.network.cut(etcd_name, "", length);
    fleet_.etcd.extend_leases(length);
    fleet_.etcd.compact();
  } else if (roll == 1) {
    world_.note("S3 is down");
    fleet_.network.cut(s3_name, "", length);
  } else if (roll == 2) {
    world_.note("a node is cut off", node.name());
    fleet_.network.cut(node.name(), "", length);
  } else {
    const auto other = world_.pick<std::string>({etcd_name, s3_name, fleet_.any().name()});
    world_.note("one connection is cut", node.name() + " and " + other);
    fleet_.network.cut(node.name(), other, length);
  }
}

void Upsets::cause_one() {
  FleetNode& node = fleet_.any();
  const std::size_t roll = world_.dice.below(100);
  if (roll < 30) {
    move_a_sandbox(node);
  } else if (roll < 42) {
    set_draining(node, true);
    world_.schedule(some_time(), [this, &node] { set_draining(node, false); });
  } else if (roll < 56) {
    lose(node);
  } else if (roll < 59) {
    forget(node);
  } else if (roll < 76) {
    stop_a_server(node);
  } else {
    break_a_connection(node);
  }
}

}  // namespace airlock::simulation
