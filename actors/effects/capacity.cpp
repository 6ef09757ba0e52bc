#include "actors/effects/capacity.hpp"

namespace airlock {
namespace {

// Nothing announces that the host has more memory or disk free.
constexpr Duration host_poll_interval{500};

Error no_room(std::string message) {
  return {Errc::capacity_unavailable, std::move(message), {{"reason", "node_memory_capacity"}}};
}

}  // namespace

Task<Semaphore::Guard> Capacity::turn_to_start(Lease& lease, MachineSize size, Priority priority) {
  for (;; lease.reset()) {
    if (!lease) lease = co_await admit(size, priority);
    Semaphore::Guard turn = co_await starts_.acquire();
    // Those ahead in a burst may have used up what was free when this one was admitted.
    if (co_await host_has_room()) co_return turn;
  }
}

Task<bool> Capacity::host_has_room() {
  const AdmissionSettings& limits = services_.settings.admission;
  const HostRoom room = co_await services_.on_pool(services_.host_room);
  co_return room.memory_mib >= limits.free_memory_mib&& room.disk_mib >= limits.free_disk_mib;
}

Task<Capacity::Lease> Capacity::admit(MachineSize size, Priority priority) {
  const AdmissionSettings& limits = services_.settings.admission;
  if (size.memory_mib > limits.memory_mib) {
    throw Failure(no_room("the sandbox needs more memory than this host gives to all together"));
  }
  const auto ahead =
      std::ranges::count_if(waiting_, [&](Priority other) { return other <= priority; });
  // A burst that the host has room for, as after a start, only passes through the queue.
  if (ahead >= limits.queue_length && !fits(size, ahead + 1)) {
    throw Failure(no_room("the host is full, and too many sandboxes are waiting for room"));
  }
  co_return co_await services_.runtime.clock.within(
      limits.timeout, wait_for_room(size, priority),
      no_room("the host has too little memory or disk left, or too many sandboxes"));
}

Task<Capacity::Lease> Capacity::wait_for_room(MachineSize size, Priority priority) {
  const auto place = waiting_.insert(std::ranges::upper_bound(waiting_, priority), priority);
  const std::shared_ptr<void> leave(nullptr, [&](void* /*nothing*/) {
    waiting_.erase(place);
    changed_.notify();
  });
  const auto is_next = [&] { return open_ && place == waiting_.begin() && fits(size); };
  for (;;) {
    co_await changed_.until(is_next);
    if (!co_await host_has_room()) {
      co_await services_.runtime.clock.sleep(host_poll_interval);
    } else if (is_next()) {
      co_return count(size);
    }
  }
}

bool Capacity::fits(const MachineSize& size, std::int64_t machines) const {
  const AdmissionSettings& limits = services_.settings.admission;
  return machines_ + machines <= limits.machines &&
         memory_mib_ + machines * size.memory_mib <= limits.memory_mib;
}

Capacity::Lease Capacity::count(const MachineSize& size) {
  ++machines_;
  memory_mib_ += size.memory_mib;
  return {this, [this, size](void* /*capacity*/) {
            --machines_;
            memory_mib_ -= size.memory_mib;
            changed_.notify();
          }};
}

}  // namespace airlock
