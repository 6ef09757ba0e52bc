#include "actors/runners/unfenced_time.hpp"

#include "actors/runners/held_disks.hpp"

namespace airlock {

Task<void> within_unfenced_time(const Services& services, Duration limit, Task<void> task,
                                Error late) {
  constexpr int samples = 10;
  const auto count_down = [&]() -> Task<void> {
    for (int left = samples; left > 0;) {
      co_await services.runtime.clock.sleep(limit / samples);
      if (!co_await services.on_pool([&] { return is_fenced(services.data); })) --left;
    }
    throw Failure(late);
  };
  co_await either(std::move(task), count_down());
}

}  // namespace airlock
