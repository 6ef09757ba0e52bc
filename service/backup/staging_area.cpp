#include "service/backup/staging_area.hpp"

#include <algorithm>

#include "base/crypto.hpp"
#include "base/error.hpp"

namespace airlock {
namespace {

Path staging_areas(const DataDirectory& data) { return data.root() / "backup-staging"; }

File lock_new_area(const DataDirectory& data) {
  // Until it is locked, a new area looks abandoned, and may be removed.
  for (;;) {
    const Path folder = staging_areas(data) / to_hex(random_bytes(8));
    make_folder(folder);
    std::optional<File> lock = File::open_if_present(folder, O_RDONLY);
    if (lock && lock->try_lock() && exists(folder)) return std::move(*lock);
  }
}

}  // namespace

StagingArea::StagingArea(const DataDirectory& data) : lock_(lock_new_area(data)) {}

StagingArea::~StagingArea() {
  std::error_code left_for_the_server;
  remove_all(lock_.path(), left_for_the_server);
}

DataDirectory StagingArea::copy_in(const DataDirectory& data, const std::string& name) {
  if (std::ranges::count(list_folder(staging_areas(data)), name) == 0) {
    throw Failure(Errc::not_found,
                  "there is no such staging area; run `airlock backup` on the server's host");
  }
  return DataDirectory(staging_areas(data) / name / "data");
}

bool StagingArea::remove_abandoned(const DataDirectory& data) {
  bool any_held = false;
  for (const std::string& name : list_folder(staging_areas(data))) {
    const auto lock = File::open_if_present(staging_areas(data) / name, O_RDONLY);
    if (!lock) continue;
    if (lock->try_lock()) {
      remove_path(lock->path());
    } else {
      any_held = true;
    }
  }
  return any_held;
}

}  // namespace airlock
