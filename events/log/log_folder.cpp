#include "events/log/log_folder.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.hpp"

namespace airlock {
namespace {

constexpr std::string_view stored_position_key = "log/position";

Path position_file(const DataDirectory& data) { return data.root() / "log-position"; }

// The position and its complement, by which damage is detected.
std::string position_note(std::uint64_t position) {
  return encode_ordinal(position) + encode_ordinal(~position);
}

/// Empty if the file is damaged. It is never synced, so a power cut can leave it with no bytes.
std::optional<std::uint64_t> noted_position(const DataDirectory& data) {
  const std::string note = read_file(position_file(data)).value_or("");
  if (note.empty()) return 0;
  if (note.size() < ordinal_bytes || note != position_note(decode_ordinal(note))) return {};
  return decode_ordinal(note);
}

bool has_traces_of_events(const DataDirectory& data) {
  return acknowledged_position(data) > 0 ||
         std::ranges::any_of(
             std::array{data.sandboxes(), data.snapshots(), data.secrets(), data.vault(),
                        data.root() / "output"},
             [](const Path& folder) { return exists(folder) && !is_empty(folder); });
}

}  // namespace

std::uint64_t acknowledged_position(const DataDirectory& data) {
  return noted_position(data).value_or(0);
}

std::uint64_t last_position_in(const KeyLookup& store) {
  return decode_ordinal(store.get(stored_position_key).value_or(encode_ordinal(0)));
}

void require_position(const DataDirectory& data, const KeyLookup& store,
                      std::uint64_t acknowledged) {
  const std::uint64_t position = last_position_in(store);
  if (position >= acknowledged) return;
  throw damaged_log(fmt::format(
      "it has stored {} events, but now ends after {}; {} has been cut short, removed or replaced",
      acknowledged, position, describe_newest_files(data.log())));
}

void require_whole_log(const DataDirectory& data) {
  if (holds_rocks_store(data.log())) {
    require_position(data, *inspect_rocks_store(data.log()), acknowledged_position(data));
  } else if (has_traces_of_events(data)) {
    throw Failure(Errc::failed_precondition,
                  data.log().string() +
                      " is missing or empty; put it back, or run `airlock log repair` to go on "
                      "without its events");
  }
}

std::unique_ptr<KeyValueStore> open_log(const DataDirectory& data,
                                        std::function<void(const Error&)> on_write_failure) {
  // First, since an open for writing removes the files that a damaged manifest does not list.
  require_whole_log(data);
  if (!noted_position(data)) {
    spdlog::warn("{} is damaged, and is made anew", position_file(data).string());
    remove_path(position_file(data));
  }
  data.commit_to_key();
  const auto file = std::make_shared<File>(position_file(data), O_WRONLY | O_CREAT);
  // The note follows the log's sync, so it is never ahead. If it lags, it only proves less.
  const auto note = [file](std::uint64_t position) {
    std::ignore = attempt([&] { return file->write_at(0, position_note(position)), Done{}; });
  };
  const auto on_stored = [note](const Changes& changes) {
    const auto found = changes.find(stored_position_key);
    if (found != changes.end() && found->second) note(decode_ordinal(*found->second));
  };
  std::unique_ptr<KeyValueStore> store =
      open_rocks_store(data.log(), {on_stored, std::move(on_write_failure)});
  note(last_position_in(*store));
  return store;
}

}  // namespace airlock
