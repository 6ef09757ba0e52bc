// Fills a data directory with finished history: sandboxes that ran a command and were deleted.
// Prints the id of one from the middle.
//
// With `live`, it lengthens the streams of the sandboxes that are there instead.
//
// Usage: airlock-history DATA_DIR EVENTS [live]

#include <iostream>

#include "bench/life.hpp"
#include "events/log/data_directory.hpp"
#include "events/log/log_folder.hpp"
#include "events/log/rocks_store.hpp"
#include "projections/projector.hpp"
#include "projections/views.hpp"

namespace airlock::bench {
namespace {

constexpr std::size_t lives_per_commit = 64;

std::string fill(const DataDirectory& data, std::size_t events) {
  const File claim = data.claim();
  const std::unique_ptr<KeyValueStore> store = open_rocks_store(data.log());
  EventLog log(*store, project);
  Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  std::string middle;
  for (std::size_t written = 0; written < events;) {
    std::vector<Events> lives;
    while (lives.size() < lives_per_commit)
      written += lives.emplace_back(one_life(now += Duration(1))).size();
    for (Result<Done>& result : log.commit(lives)) result.value();
    if (middle.empty() && written >= events / 2) middle = lives[0][0].sandbox;
  }
  return middle;
}

void lengthen_live_streams(const DataDirectory& data, std::size_t events) {
  constexpr std::size_t events_per_commit = 1000;
  const File claim = data.claim();
  const std::unique_ptr<KeyValueStore> store = open_log(data);
  EventLog log(*store, project);
  const Views views(*store);
  const std::vector<std::string> ids = views.live_sandbox_ids();
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  for (std::size_t commit = 0; commit < events / events_per_commit; ++commit) {
    const std::string& id = ids.at(commit % ids.size());
    std::uint64_t sequence = views.load<Sandbox>(id).sequence;
    std::vector<Events> append(1);
    while (append[0].size() < events_per_commit) {
      encode_fact(Sandbox::Fact(FilesAccessed{"read", {"/etc/hostname"}, "root", 8}),
                  append[0].emplace_back(Event{id, ++sequence, id, now}));
    }
    log.commit(append).front().value();
  }
}

}  // namespace
}  // namespace airlock::bench

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4)
    throw std::invalid_argument("usage: airlock-history DATA_DIR EVENTS [live]");
  const airlock::DataDirectory data(argv[1]);
  if (argc == 4) {
    airlock::bench::lengthen_live_streams(data, std::stoul(argv[2]));
  } else {
    std::cout << airlock::bench::fill(data, std::stoul(argv[2])) << '\n';
  }
  // This empties the write-ahead file, whose size depends on chance and not on the log's.
  airlock::open_rocks_store(data.log());
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
