// The floor of the control plane: how fast one thread commits to a new log, each commit synced.
// Prints JSON.
//
// Usage: airlock-log-rate SCRATCH SECONDS

#include <iostream>

#include "bench/life.hpp"
#include "events/log/rocks_store.hpp"
#include "projections/projector.hpp"

namespace airlock::bench {
namespace {

using Seconds = std::chrono::duration<double>;

// A life takes about eight appends, so this is a commit for which 256 clients wait.
constexpr std::size_t lives_per_commit = 32;

Instant present() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

std::vector<Events> whole_lives() {
  std::vector<Events> lives(lives_per_commit);
  for (Events& life : lives) life = one_life(present());
  return lives;
}

std::vector<Events> one_event() { return {Events{one_life(present()).front()}}; }

/// Only the time within commits counts.
double appends_per_second(const Path& folder, Seconds limit, EventLog::Projector projector,
                          const std::function<std::vector<Events>()>& make_appends) {
  if (exists(folder)) throw std::invalid_argument(folder.string() + " exists already");
  const std::unique_ptr<KeyValueStore> store = open_rocks_store(folder);
  EventLog log(*store, std::move(projector));
  std::size_t committed = 0;
  Seconds spent{};
  while (spent < limit) {
    const std::vector<Events> appends = make_appends();
    const auto start = std::chrono::steady_clock::now();
    for (Result<Done>& result : log.commit(appends)) result.value();
    spent += std::chrono::steady_clock::now() - start;
    committed += appends.size();
  }
  return static_cast<double>(committed) / spent.count();
}

Json measure_log(const Path& scratch, Seconds each) {
  const auto unprojected = [](Transaction&, std::span<const Event>, std::uint64_t) {};
  create_directories(scratch);
  return {
      {"events_per_life", one_life(present()).size()},
      {"syncs_per_second", appends_per_second(scratch / "single", each, unprojected, one_event)},
      {"lives_per_second", appends_per_second(scratch / "bare", each, unprojected, whole_lives)},
      {"projected_lives_per_second",
       appends_per_second(scratch / "projected", each, project, whole_lives)}};
}

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  const double seconds = argc == 3 ? std::strtod(argv[2], nullptr) : 0;
  if (!(seconds > 0)) throw std::invalid_argument("usage: airlock-log-rate SCRATCH SECONDS");
  std::cout << airlock::bench::measure_log(argv[1], airlock::bench::Seconds(seconds / 3)) << '\n';
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
