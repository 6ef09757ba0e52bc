#include "cluster/clients/coordinator.hpp"

namespace airlock::cluster {

Task<std::optional<Entry>> Coordinator::get(std::string key) {
  Outcome outcome = co_await take({.reads = {{std::move(key)}}});
  if (outcome.found[0].empty()) co_return std::nullopt;
  co_return std::move(outcome.found[0][0]);
}

Task<std::vector<Entry>> Coordinator::list(std::string prefix) {
  constexpr std::size_t entries_per_page = 2000;
  std::vector<Entry> entries;
  for (;;) {
    const std::string after = entries.empty() ? "" : entries.back().key;
    Outcome outcome = co_await take({.reads = {{prefix, true, after, entries_per_page}}});
    std::ranges::move(outcome.found[0], std::back_inserter(entries));
    if (outcome.found[0].size() < entries_per_page) co_return entries;
  }
}

}  // namespace airlock::cluster
