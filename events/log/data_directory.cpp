#include "events/log/data_directory.hpp"

#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crypto.hpp"
#include "base/json.hpp"
#include "events/log/json_file.hpp"

namespace airlock {
namespace {

constexpr int layout_version = 1;
constexpr std::size_t key_bytes = 32;
constexpr int key_digest_version = 1;
constexpr const char* key_digest_file = "key-digest.json";

// Unlike flock(), this kind of lock can be tested without taking it.
struct flock whole_file_lock() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

// The server empties some of its folders at start-up, so it must not take over someone else's.
void require_unused(const Path& root) {
  for (const std::string& name : list_folder(root)) {
    for (const char* ours : {"log", "secrets", "images", "templates", "pool", "sandboxes",
                             "snapshots", "seeds", "scratch", "output", "key", "access",
                             "backup-staging", "frozen-vms", "cluster", "spare-jails", "vault"}) {
      if (name != ours) continue;
      throw Failure(Errc::conflict, root.string() + " is not an Airlock data directory, and " +
                                        "already holds '" + name + "'; choose another or, if it " +
                                        "has only lost its airlock.json, restore that");
    }
  }
}

std::string digest_of_key(const std::string& key) { return to_hex(sha256("key digest " + key)); }

/// Empty if the file is missing or damaged.
std::optional<std::string> stored_key_digest(const Path& root) {
  std::optional<std::string> digest;
  try {
    read_json_file(root / key_digest_file, key_digest_version,
                   [&](const Json& stored) { digest = stored.at("sha256").get<std::string>(); });
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
  }
  return digest;
}

Failure unusable_key(const Path& root, const std::string& fault) {
  return {Errc::failed_precondition,
          (root / "key").string() + fault +
              "; restore it from a backup. To go on with a new first token and audit key instead, "
              "write 32 random bytes to it and remove " +
              key_digest_file};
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
  if (!read_json_file(root_ / "airlock.json", layout_version, [](const Json& /*layout*/) {})) {
    require_unused(root_);
    replace_file(root_ / "airlock.json", to_text({{"version", layout_version}}));
  }
  if (!exists(root_ / "key") && !exists(root_ / key_digest_file) && !exists(log())) {
    replace_file(root_ / "key", random_bytes(key_bytes));
  }
  const std::string digest = digest_of_key(read_key());
  if (stored_key_digest(root_).value_or(digest) != digest) {
    throw unusable_key(root_, " is damaged, or not the key that this directory has served with");
  }
  for (const Path& folder : {secrets(), images(), templates(), pool(), sandboxes(), snapshots(),
                             start_images(), scratch(), root_ / "output"}) {
    make_folder(folder);
  }
  return lock;
}

bool DataDirectory::is_claimed() const {
  const std::optional<File> lock = File::open_if_present(root_ / "airlock.lock", O_RDONLY);
  struct flock range = whole_file_lock();
  return lock && fcntl(lock->descriptor(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void DataDirectory::require_own() const {
  struct stat status{};
  if (stat((root_ / "airlock.json").c_str(), &status) != 0) {
    if (errno != ENOENT) throw_system_failure("read " + root_.string());
    throw Failure(Errc::not_found, root_.string() + " is not an Airlock data directory");
  }
  if (status.st_uid == geteuid()) return;
  throw Failure(Errc::forbidden, "run this as the user who owns " + root_.string());
}

std::string DataDirectory::read_key() const {
  std::string key = read_file(root_ / "key").value_or("");
  if (key.size() != key_bytes) throw unusable_key(root_, " is missing or damaged");
  return key;
}

void DataDirectory::commit_to_key() const {
  if (stored_key_digest(root_)) return;
  const Path file = root_ / key_digest_file;
  if (exists(file)) spdlog::warn("{} is damaged, and is made anew", file.string());
  write_json_file(file, {{"version", key_digest_version}, {"sha256", digest_of_key(read_key())}});
}

Path DataDirectory::place_aside(const Path& path, Instant now) const {
  std::string time = format_instant(now);
  std::erase(time, ':');  // tar and scp would take what is before it for a host.
  return root_ / "set-aside" / time / path.lexically_relative(root_);
}

Path DataDirectory::set_aside(const Path& path, Instant now) const {
  Path place = place_aside(path, now);
  make_folder(place.parent_path());
  move_path(path, place);
  sync_path(path.parent_path());
  return place;
}

}  // namespace airlock
