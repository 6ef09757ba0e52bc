#include "tests/simulation/server.hpp"

namespace airlock::simulation {

Server::Server(Computer& computer) : computer_(computer) {
  computer.site.move_in(runtime, changed_);
  computer.store.crashed_in_write = false;
}

void Server::open_core(const CoreSettings& settings) {
  World& world = computer_.site.world;
  const auto look_at_room = [&world] {
    return HostRoom{65536, world.strikes("the disk is full") ? 0 : 65536};
  };
  const CoreSurroundings surroundings{
      .runtime = runtime,
      .log_executor = log_.get_executor(),
      .scheduling = ActorScheduling::stepped,
      .data = computer_.data,
      .secret = "secret",
      .random = [&world](std::size_t count) { return world.dice.bytes(count); },
      .host_room = look_at_room,
      .store = computer_.store,
      .vmm = computer_.host,
      .templates = computer_.host};
  const std::size_t rarity = std::exchange(world.fault_rarity, 0);
  core.emplace(surroundings, settings);
  world.fault_rarity = rarity;
}

bool Server::step() {
  testing::Dice& dice = computer_.site.world.dice;
  // A thread stays the favourite for a while, so that the others can fall far behind.
  if (dice.one_in(4)) std::swap(order_[dice.below(4)], order_[dice.below(4)]);
  return std::ranges::any_of(order_, [this](EventLoop* loop) {
    if (loop == nullptr) return core && core->step_actors();
    loop->restart();
    return loop->poll_one() > 0;
  });
}

void Server::call(Task<void> task) {
  ++calls_in_flight;
  spawn(runtime.io, count_down_after(std::move(task)));
}

Task<void> Server::count_down_after(Task<void> task) {
  if (const auto error = co_await error_from(std::move(task))) {
    computer_.site.world.trace(computer_.site.name + " refuses", error->message);
  }
  --calls_in_flight;
}

void Server::abandon_work() {
  if (std::exchange(is_abandoned_, true)) return;
  if (core) core->stop_actors();
  log_.abandon_work();
  pool_.abandon_work();
  io_.abandon_work();
  computer_.site.move_out();
}

}  // namespace airlock::simulation
