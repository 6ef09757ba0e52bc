// The floor of `airlock log verify`: reads every event of a log and parses it, and prints how many.
//
// Usage: airlock-scan DATA_DIR

#include <iostream>

#include "events/log/data_directory.hpp"
#include "events/log/event_log.hpp"
#include "events/log/rocks_store.hpp"

int main(int argc, char** argv) try {
  using namespace airlock;
  if (argc != 2) throw std::invalid_argument("usage: airlock-scan DATA_DIR");
  const std::unique_ptr<StoreFollower> store = follow_rocks_store(DataDirectory(argv[1]).log());
  std::uint64_t events = 0;
  EventLog(*store, {}).scan(0, [&](const Record& record) {
    if (Json::parse(record.bytes).is_object()) ++events;
    return true;
  });
  std::cout << events << '\n';
  return 0;
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
