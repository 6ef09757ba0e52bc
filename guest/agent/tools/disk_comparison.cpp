#include "guest/agent/tools/disk_comparison.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "guest/agent/tools/file_access.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// Gathers lines, since each write to the host is slow.
class LineSender {
 public:
  explicit LineSender(int pipe) : pipe_(pipe) {}

  void add(const Json& line) {
    lines_ += line.dump() + '\n';
    if (lines_.size() >= block_bytes) flush();
  }
  void flush() { write_all(pipe_, std::exchange(lines_, {})); }

 private:
  int pipe_;
  std::string lines_;
};

std::vector<std::string> receive_paths(const Tool& tool) {
  std::stringstream lines;
  for (std::string_view block; !(block = read_block(tool.pipe)).empty();) lines << block;
  std::vector<std::string> paths;
  for (std::string line; std::getline(lines, line);)
    paths.push_back(bytes_of_name(Json::parse(line)));
  return paths;
}

/// The view lasts as long as the result.
Descriptor enter_bare_root() {
  Descriptor view(check(open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE), "open the root"));
  check(fchdir(view.number()), "enter the root");
  return view;
}

bool is_at_or_below(const std::string& path, const std::string& folder) {
  return (path + '/').starts_with(folder == "/" ? folder : folder + '/');
}

std::string overlay_attribute(const fs::path& folder, const char* name) {
  std::array<char, PATH_MAX> value{};
  const ssize_t size = lgetxattr(folder.c_str(), name, value.data(), value.size());
  return protocol::name_to_text(
      {value.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
}

/// Empty for a folder that hides nothing.
std::string stamp_of(const fs::path& path) {
  struct statx status{};
  check(statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &status), "examine",
        path.native());
  if (S_ISDIR(status.stx_mode)) {
    return overlay_attribute(path, "trusted.overlay.opaque") +
           overlay_attribute(path, "trusted.overlay.redirect");
  }
  return Json{status.stx_ino, status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec, status.stx_size}
      .dump();
}

/// Whether the path leads through folders alone, and so not through a symbolic link.
bool is_plain_path(const std::string& path) {
  std::error_code missing;
  for (std::size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    if (!fs::is_directory(fs::symlink_status('.' + path.substr(0, end), missing))) return false;
  }
  return exists(fs::symlink_status('.' + path, missing));
}

}  // namespace

Json list_stamps(const Tool& tool) {
  check(fchdir(tool.disk), "enter the disk");
  const std::string upper = "upper";
  const std::string top = bytes_of_name(tool.request.at("path"));
  LineSender lines(tool.pipe);
  for (fs::recursive_directory_iterator entry(upper), end; entry != end; ++entry) {
    const std::string path = entry->path().native().substr(upper.size());
    if (!is_at_or_below(path, top) && !is_at_or_below(top, path)) {
      entry.disable_recursion_pending();
    } else if (const std::string stamp = stamp_of(entry->path()); !stamp.empty()) {
      lines.add({{"path", protocol::name_to_text(path)}, {"stamp", stamp}});
    }
  }
  lines.flush();
  return Json::object();
}

Json list_versions(const Tool& tool) {
  const Descriptor root = enter_bare_root();
  LineSender lines(tool.pipe);
  const auto add_unless_folder = [&](const std::string& relative) {
    struct stat status{};
    check(lstat(relative.c_str(), &status), "examine", relative);
    if (S_ISDIR(status.st_mode)) return false;
    const bool has_content = S_ISREG(status.st_mode) || S_ISLNK(status.st_mode);
    lines.add({{"path", protocol::name_to_text(relative.substr(1))},
               {"mode", status.st_mode},
               {"owner_uid", status.st_uid},
               {"owner_gid", status.st_gid},
               {"size_bytes", has_content ? status.st_size : 0}});
    return true;
  };
  for (const std::string& path : receive_paths(tool)) {
    if (!is_plain_path(path) || add_unless_folder('.' + path)) continue;
    for (const fs::path& inner : fs::recursive_directory_iterator('.' + path))
      add_unless_folder(inner);
  }
  lines.flush();
  return Json::object();
}

Json send_contents(const Tool& tool) {
  const Descriptor root = enter_bare_root();
  for (const std::string& path : receive_paths(tool)) {
    if (fs::is_symlink('.' + path)) {
      write_all(tool.pipe, fs::read_symlink('.' + path).native());
      continue;
    }
    const Descriptor file = open_file('.' + path, O_RDONLY);
    for (std::string_view block; !(block = read_block(file.number())).empty();)
      write_all(tool.pipe, block);
  }
  return Json::object();
}

}  // namespace airlock::guest
