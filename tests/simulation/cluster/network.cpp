#include "tests/simulation/cluster/network.hpp"

namespace airlock::simulation {

void Network::cut(const std::string& one, const std::string& other, Duration length) {
  world_.schedule(length, [this, cut = cuts_.emplace(one, other)] {
    world_.trace("MENDED", cut->first + ' ' + cut->second);
    cuts_.erase(cut);
  });
}

bool Network::connects(const std::string& one, const std::string& other) const {
  return std::ranges::none_of(cuts_, [&](const auto& cut) {
    return (cut.first == one && (cut.second.empty() || cut.second == other)) ||
           (cut.first == other && (cut.second.empty() || cut.second == one));
  });
}

void Network::send(const std::string& from, const std::string& to, std::function<void()> arrive) {
  if (!connects(from, to) || world_.strikes("a message is lost", fault_rarity)) return;
  const Duration delay = world_.strikes("a message is late", fault_rarity)
                             ? world_.pick<Duration>({200ms, 2s, 7s, lateness_max})
                             : world_.pick<Duration>({1ms, 1ms, 2ms, 10ms});
  world_.schedule(delay, std::move(arrive));
}

Task<std::any> Network::exchange(Site& from, std::string to, Duration timeout,
                                 std::function<void(Reply)> serve) {
  struct Call {
    Condition changed;
    std::optional<Result<std::any>> answer;
    bool is_overdue = false;
  };
  const auto call = std::make_shared<Call>(Call{Condition(from.runtime->io)});
  const auto reply = [this, &from, to, caller = std::weak_ptr(call)](Result<std::any> answer) {
    if (caller.expired()) return world_.note("a call takes effect after its caller has gone", to);
    send(to, from.name, [caller, answer = std::move(answer)] {
      if (const auto waiting = caller.lock()) {
        waiting->answer = answer;
        waiting->changed.notify();
      }
    });
  };
  send(from.name, to, [serve = std::move(serve), reply] { serve(reply); });
  const Alarm alarm = from.after(timeout, [&] {
    call->is_overdue = true;
    call->changed.notify();
  });
  while (!call->answer && !call->is_overdue) co_await call->changed.wait();
  if (!call->answer) throw Failure(Errc::service_unavailable, to + " does not answer");
  co_return std::move(call->answer->value());
}

}  // namespace airlock::simulation
