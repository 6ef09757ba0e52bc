#include "replay-tools/rebuild.hpp"

#include "events/log/rocks_store.hpp"
#include "projections/projector.hpp"
#include "projections/tables.hpp"

namespace airlock::replay {
namespace {

constexpr std::size_t mended_entries_per_write = 1024;

std::uint64_t copy_differences(const KeyValueStore& fresh, KeyValueStore& store) {
  std::uint64_t count = 0;
  Changes changes;
  const auto compare = [&](const KeyValueStore& from, const KeyValueStore& with) {
    from.scan(table::all, "", [&](std::string_view rest, std::string_view value) {
      const std::string key = std::string(table::all).append(rest);
      if (with.get(key) == value) return true;
      ++count;
      changes[key] = fresh.get(key);
      if (changes.size() == mended_entries_per_write) store.write(std::exchange(changes, {}));
      return true;
    });
    if (!changes.empty()) store.write(std::exchange(changes, {}));
  };
  compare(fresh, store);
  compare(store, fresh);
  return count;
}

}  // namespace

std::uint64_t mend_projections(KeyValueStore& store, const EventLog& log, const Path& scratch) {
  remove_path(scratch);
  Result<std::uint64_t> mended = attempt([&] {
    const std::unique_ptr<KeyValueStore> fresh = open_rocks_store(scratch);
    rebuild_projections(*fresh, log);
    return copy_differences(*fresh, store);
  });
  remove_path(scratch);
  return mended.value();
}

}  // namespace airlock::replay
