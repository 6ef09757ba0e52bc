// The pipe brings lines of JSON. `{"path"}` begins a file, and `{"size"}` has that many of its
// bytes after it. The answer is a line for each file.

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_entries.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

class UploadReader {
 public:
  explicit UploadReader(int pipe) : pipe_(pipe) {}

  /// Null at the end.
  Json next_line() {
    std::string line;
    while (fill()) {
      const std::size_t end = unread_.find('\n');
      line += take(end == std::string_view::npos ? end : end + 1);
      if (end != std::string_view::npos) return Json::parse(line);
    }
    return {};
  }

  /// The bytes last until the next call.
  std::string_view take(std::size_t bytes_max) {
    if (!fill()) throw Refused("internal", "the upload ends too early");
    const std::string_view taken = unread_.substr(0, bytes_max);
    unread_.remove_prefix(taken.size());
    return taken;
  }

 private:
  bool fill() {
    if (unread_.empty()) unread_ = read_block(pipe_);
    return !unread_.empty();
  }

  int pipe_;
  std::string_view unread_;
};

void replace_metadata(const Descriptor& file, const std::string& path, const Json& metadata) {
  for (const std::string& attribute : metadata_attributes(path)) {
    check(fremovexattr(file.number(), attribute.c_str()), "clear the metadata of", in_quotes(path));
  }
  for (const auto& [key, text] : metadata.items()) {
    const std::string attribute = std::string(metadata_prefix) + key;
    const std::string value = text;
    if (fsetxattr(file.number(), attribute.c_str(), value.data(), value.size(), 0) == 0) continue;
    // Attributes that outgrow their one block are reported as a full disk.
    struct statvfs disk{};
    if (errno == ENOSPC && fstatvfs(file.number(), &disk) == 0 && disk.f_bavail > 0) {
      throw Refused("invalid", "the filesystem cannot hold so much metadata for one file");
    }
    throw_errno("set the metadata of", in_quotes(path));
  }
}

Descriptor open_in_place(const Tool& tool, const std::string& path) {
  if (path.ends_with('/')) throw Refused("invalid", in_quotes(path) + " names a directory");
  make_folders(parent_of(path), &tool.account);
  if (const std::optional<struct stat> old = status_if_present(path)) {
    refuse_folder(*old, path);
    require_regular(*old, path);
  }
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_NOCTTY;
  Descriptor file(check(open(path.c_str(), flags, DEFFILEMODE), "write", in_quotes(path)));
  // The settings in /proc can be written, but not given away.
  if (fchown(file.number(), tool.account.user, tool.account.group) < 0 && errno != EPERM) {
    throw_errno("set the owner of", in_quotes(path));
  }
  replace_metadata(file, path, tool.request.at("metadata"));
  return file;
}

}  // namespace

Json receive_in_place(const Tool& tool) {
  tool.announce(Json::object());
  UploadReader reader(tool.pipe);
  std::string path;
  Descriptor file;
  std::map<dev_t, Descriptor> earlier_filesystems;
  std::string answer;
  for (Json line; !(line = reader.next_line()).is_null();) {
    if (line.contains("path")) {
      if (struct stat status{}; file.is_open() && fstat(file.number(), &status) == 0) {
        earlier_filesystems[status.st_dev] = std::move(file);
      }
      path = path_from(tool, line["path"]);
      file = open_in_place(tool, path);
      answer += json_line({{"path", protocol::name_to_text(path)}});
    }
    for (std::size_t left = line.value("size", std::size_t{0}); left > 0;) {
      const std::string_view bytes = reader.take(left);
      write_all(file.number(), bytes, path);
      left -= bytes.size();
    }
  }
  for (const auto& [device, earlier] : earlier_filesystems) {
    check(syncfs(earlier.number()), "sync the disk");
  }
  if (file.is_open()) {
    sync_file(file);
    sync_folder(parent_of(path));
  }
  write_all(tool.pipe, answer);
  return Json::object();
}

}  // namespace airlock::guest
