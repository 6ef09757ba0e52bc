#include "events/store/data_directory.hpp"

#include "events/support/crypto.hpp"
#include "events/support/json.hpp"

namespace airlock {
namespace {

constexpr int layout_version = 1;
constexpr std::size_t key_bytes = 32;

// Unlike flock(), this kind of lock can be tested without taking it.
struct flock whole_file_lock() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

// The server empties some of its folders at start-up, so it must not take over someone else's.
void require_unused(const Path& root) {
  for (const std::string& name : list_folder(root)) {
    for (const char* ours : {"log", "secrets", "images", "templates", "pool", "sandboxes",
                             "snapshots", "seeds", "scratch", "output", "key", "access",
                             "backup-staging", "frozen-vms", "cluster", "spare-jails"}) {
      if (name != ours) continue;
      throw Failure(Errc::conflict, root.string() + " is not an Airlock data directory, and " +
                                        "already holds '" + name + "'; choose another");
    }
  }
}

}  // namespace

DataDirectory::DataDirectory(const Path& root)
    : root_(std::filesystem::weakly_canonical(std::filesystem::absolute(root))) {}

File DataDirectory::claim() const {
  make_folder(root_);
  File lock(root_ / "airlock.lock", O_RDWR | O_CREAT);
  struct flock range = whole_file_lock();
  if (fcntl(lock.descriptor(), F_OFD_SETLK, &range) != 0) {
    if (errno != EAGAIN && errno != EACCES) throw_system_failure("lock " + root_.string());
    throw Failure(Errc::conflict, "another Airlock server is already using " + root_.string());
  }
  if (const std::optional<std::string> format = read_file(root_ / "airlock.json")) {
    require_known_version(root_, Json::parse(*format).at("version"), layout_version);
  } else {
    require_unused(root_);
    replace_file(root_ / "airlock.json", to_text({{"version", layout_version}}));
  }
  if (!std::filesystem::exists(root_ / "key")) replace_file(root_ / "key", random_bytes(key_bytes));
  for (const Path& folder : {secrets(), images(), templates(), pool(), sandboxes(), snapshots(),
                             seeds(), scratch(), root_ / "output"}) {
    make_folder(folder);
  }
  return lock;
}

bool DataDirectory::is_claimed() const {
  const std::optional<File> lock = File::open_if_present(root_ / "airlock.lock", O_RDONLY);
  struct flock range = whole_file_lock();
  return lock && fcntl(lock->descriptor(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

std::string DataDirectory::read_key() const {
  std::string key = read_file(root_ / "key").value_or("");
  if (key.size() != key_bytes) {
    throw Failure(Errc::internal, (root_ / "key").string() + " is missing or damaged");
  }
  return key;
}

}  // namespace airlock
