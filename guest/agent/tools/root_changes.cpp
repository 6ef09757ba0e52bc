#include "guest/agent/tools/root_changes.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "guest/agent/posix.hpp"
#include "guest/agent/refusal.hpp"
#include "guest/protocol/trust.hpp"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// What tells whether a file in the upper layer has been changed or replaced.
struct Stamp {
  std::uint64_t inode = 0;
  std::int64_t born_ns = 0;
  std::int64_t changed_ns = 0;
  bool operator==(const Stamp&) const = default;
};

/// By path from the root. Each starts with a slash.
using Stamps = std::map<std::string, Stamp>;

std::string through(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }
std::string upper_of(const Tool& tool) { return through(tool.disk) + "/upper"; }
std::string notes_of(const Tool& tool) { return through(tool.disk) + "/build-notes"; }
std::string folder_above(const std::string& path) { return path.substr(0, path.rfind('/')); }

Stamps stamp_all(const std::string& upper) {
  const auto nanoseconds = [](statx_timestamp time) {
    return (time.tv_sec * 1'000'000'000) + time.tv_nsec;
  };
  Stamps stamps;
  for (const fs::path& path : fs::recursive_directory_iterator(upper)) {
    struct statx status{};
    check(statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_CTIME,
                &status),
          "examine", path.native());
    stamps[path.native().substr(upper.size())] = {status.stx_ino, nanoseconds(status.stx_btime),
                                                  nanoseconds(status.stx_ctime)};
  }
  return stamps;
}

void save_notes(const Tool& tool, const Stamps& stamps) {
  std::ofstream file(notes_of(tool));
  for (const auto& [path, stamp] : stamps) {
    file << path << '\0' << stamp.inode << ' ' << stamp.born_ns << ' ' << stamp.changed_ns << ' ';
  }
  if (!file.flush()) throw Refused("disk_full", "the sandbox's disk is full");
}

Stamps load_notes(const Tool& tool) {
  std::ifstream file(notes_of(tool));
  if (!file) throw Refused("conflict", "the root has not been noted");
  Stamps stamps;
  for (std::string path; std::getline(file >> std::ws, path, '\0');) {
    Stamp& stamp = stamps[path];
    file >> stamp.inode >> stamp.born_ns >> stamp.changed_ns;
  }
  return stamps;
}

/// Writes files of the root into a tar archive, each after its folders. It leaves out what made the
/// build trust the gateway, if it is given that `authority`.
class LayerWriter {
 public:
  LayerWriter(int pipe, std::string authority)
      // This view of the root has nothing mounted on it.
      : view_(check(open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE), "open the root")),
        root_(through(view_.number())),
        authority_(std::move(authority)) {
    archive_write_set_format_pax_restricted(archive_.get());
    archive_write_set_options(archive_.get(), "hdrcharset=BINARY,xattrheader=SCHILY");
    require(archive_write_open_fd(archive_.get(), pipe));
  }

  [[nodiscard]] fs::file_type type_of(const std::string& path) const {
    std::error_code missing;
    return fs::symlink_status(root_ + path + (path.empty() ? "/" : ""), missing).type();
  }

  void add(const std::string& path) {
    for (std::size_t end = 1; (end = path.find('/', end)) != std::string::npos; ++end) {
      if (folders_.insert(path.substr(0, end)).second) write(path.substr(0, end));
    }
    if (!path.empty() && !folders_.contains(path)) write(path);
  }

  void add_deletion(const std::string& path) {
    add_marker(folder_above(path), ".wh." + path.substr(path.rfind('/') + 1));
  }

  /// Adds the folder and all in it as opaque, hiding what the layers below have there.
  void add_whole_folder(const std::string& path) {
    add_marker(path, ".wh..wh..opq");
    for (const fs::path& inner : fs::recursive_directory_iterator(root_ + path)) {
      add(inner.native().substr(root_.size()));
    }
  }

  void finish() { require(archive_write_close(archive_.get())); }

 private:
  using Entry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

  void require(la_ssize_t status) const {
    if (status >= 0 || status == ARCHIVE_WARN) return;
    throw Refused("internal", "cannot send the layer");
  }

  void add_marker(const std::string& folder, const std::string& name) {
    add(folder);
    const Entry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), (folder + '/' + name).c_str());
    archive_entry_set_mode(entry.get(), S_IFREG);
    archive_entry_set_size(entry.get(), 0);
    require(archive_write_header(archive_.get(), entry.get()));
  }

  void add_attributes(archive_entry* entry, const std::string& file) {
    const std::string names(
        block_.data(),
        std::max<ssize_t>(llistxattr(file.c_str(), block_.data(), block_.size()), 0));
    for (std::size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
      const ssize_t size = lgetxattr(file.c_str(), &names[at], block_.data(), block_.size());
      if (size >= 0) archive_entry_xattr_add_entry(entry, &names[at], block_.data(), size);
    }
  }

  /// Empty unless the file has the authority.
  [[nodiscard]] std::optional<std::string> without_authority(const std::string& file,
                                                             std::size_t size) const {
    if (authority_.empty() || size > protocol::certificate_file_bytes_max) return std::nullopt;
    std::string text = read_file(file);
    const std::size_t whole = text.size();
    for (std::size_t at = 0; (at = text.find(authority_, at)) != std::string::npos;) {
      // In anything but text, the bytes that follow must keep their place.
      if (text.find('\0') != std::string::npos) break;
      text.erase(at, authority_.size());
    }
    return text.size() < whole ? std::optional(text) : std::nullopt;
  }

  void write(const std::string& path) {
    if (!authority_.empty() && path == protocol::trust_sudoers_path) return;
    const std::string file = root_ + path;
    struct stat status{};
    check(lstat(file.c_str(), &status), "examine", path);
    if (S_ISSOCK(status.st_mode)) return;  // Nothing listens on it any more.
    if (fs::path(path).filename().native().starts_with(".wh.")) {
      throw Refused("invalid",
                    "a layer cannot hold " + in_quotes(path) + ", which starts with .wh.");
    }
    const Entry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_stat(entry.get(), &status);
    archive_entry_copy_pathname(entry.get(), path.c_str());
    add_attributes(entry.get(), file);
    bool has_content = S_ISREG(status.st_mode);
    if (S_ISDIR(status.st_mode)) folders_.insert(path);
    if (S_ISLNK(status.st_mode)) {
      archive_entry_copy_symlink(entry.get(), fs::read_symlink(file).c_str());
    }
    if (has_content && status.st_nlink > 1) {
      const auto [first, is_first] = linked_.try_emplace({status.st_dev, status.st_ino}, path);
      if (!is_first) archive_entry_copy_hardlink(entry.get(), first->second.c_str());
      has_content = is_first;
    }
    if (!has_content) archive_entry_set_size(entry.get(), 0);
    const auto text = has_content ? without_authority(file, status.st_size) : std::nullopt;
    if (text) archive_entry_set_size(entry.get(), std::ssize(*text));
    require(archive_write_header(archive_.get(), entry.get()));
    if (text) return require(archive_write_data(archive_.get(), text->data(), text->size()));
    if (!has_content) return;
    const Descriptor content = open_file(file, O_RDONLY);
    while (const ssize_t count =
               check(read(content.number(), block_.data(), block_.size()), "read", path)) {
      require(archive_write_data(archive_.get(), block_.data(), count));
    }
  }

  Descriptor view_;
  std::string root_;
  std::string authority_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_write_new(), archive_write_free};
  std::set<std::string> folders_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
  std::vector<char> block_ = std::vector<char>(64 * 1024);
};

// Whether the folder replaced a deleted one, or was renamed away from its part in lower layers.
bool is_cut_off_from_below(const std::string& folder) {
  return lgetxattr(folder.c_str(), "trusted.overlay.opaque", nullptr, 0) >= 0 ||
         lgetxattr(folder.c_str(), "trusted.overlay.redirect", nullptr, 0) >= 0;
}

bool is_below_any(const std::set<std::string>& folders, std::string path) {
  while (!(path = folder_above(path)).empty()) {
    if (folders.contains(path)) return true;
  }
  return false;
}

// What a step makes in /run belongs to the image. Only Airlock's own files stay in memory.
void put_run_on_disk() {
  check(umount2("/run", MNT_DETACH), "uncover", "/run");
  fs::create_directories("/run/airlock");
  if (fs::create_directories("/run/lock")) fs::permissions("/run/lock", fs::perms{01777});
  check(mount("tmpfs", "/run/airlock", "tmpfs", 0, "mode=755"), "cover", "/run/airlock");
}

}  // namespace

Json note_root(const Tool& tool) {
  put_run_on_disk();
  save_notes(tool, stamp_all(upper_of(tool)));
  return Json::object();
}

Json export_changes(const Tool& tool) {
  kill(-1, SIGKILL);  // It spares the agent and this process.
  const std::string upper = upper_of(tool);
  const Stamps before = load_notes(tool);
  const Stamps now = stamp_all(upper);
  LayerWriter layer(tool.pipe, tool.request.value("authority", ""));

  std::set<std::string> replaced;  // Paths whose earlier content no longer counts.
  for (const auto& [path, stamp] : now) {
    const auto old = before.find(path);
    if ((old != before.end() && old->second == stamp) || is_below_any(replaced, path)) continue;
    const bool is_new = old == before.end() || old->second.inode != stamp.inode ||
                        old->second.born_ns != stamp.born_ns;
    const fs::file_type type = layer.type_of(path);
    if (type == fs::file_type::not_found) {
      layer.add_deletion(path);
    } else if (type == fs::file_type::directory && is_new && is_cut_off_from_below(upper + path)) {
      layer.add_whole_folder(path);
    } else {
      layer.add(path);
      if (type == fs::file_type::directory || old == before.end()) continue;
    }
    replaced.insert(path);
  }
  for (const auto& [path, stamp] : before) {
    if (now.contains(path) || is_below_any(replaced, path)) continue;
    layer.add_deletion(path);
    replaced.insert(path);
  }
  layer.finish();
  save_notes(tool, now);
  return Json::object();
}

}  // namespace airlock::guest
