// The tool that uploads several files in one stream of JSON lines: `{"path"}` begins a file, and
// `{"size"}` is followed by that many of its bytes. The answer is a line for each file.

#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_entries.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/agent/tools/staged_write.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

class UploadReader {
 public:
  explicit UploadReader(int pipe) : pipe_(pipe) {}

  /// Parses the next line. Returns a JSON null at the end of the input.
  Json next_line() {
    std::string line;
    while (fill()) {
      const std::size_t end = unread_.find('\n');
      line += take(end == std::string_view::npos ? end : end + 1);
      if (end != std::string_view::npos) return Json::parse(line);
    }
    return {};
  }

  /// Returns up to `bytes_max` bytes of content, which are valid until the next call.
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

/// `place` is where the file is now, and `path` what the client calls it.
void replace_metadata(const Descriptor& file, const std::string& place, const std::string& path,
                      const Json& metadata) {
  for (const std::string& attribute : metadata_attributes(place)) {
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

void prepare_place(const Tool& tool, const std::string& path) {
  if (path.ends_with('/')) throw Refused("invalid", in_quotes(path) + " names a directory");
  make_folders(parent_of(path), &tool.account);
  if (const std::optional<struct stat> old = status_if_present(path)) {
    refuse_folder(*old, path);
    require_regular(*old, path);
  }
}

}  // namespace

// A file is committed when the next begins or the input ends, as only then is it known whole.
Json receive_sequence(const Tool& tool) {
  tool.announce(Json::object());
  UploadReader reader(tool.pipe);
  std::string path;
  std::optional<StagedWrite> write;
  const auto set_metadata = [&](const Descriptor& file, const std::string& place) {
    replace_metadata(file, place, path, tool.request.at("metadata"));
  };
  std::map<dev_t, std::string> earlier_filesystems;
  std::string answer;
  for (Json line; !(line = reader.next_line()).is_null();) {
    if (line.contains("path")) {
      if (write) {
        write->commit(false, set_metadata);
        const std::string folder = parent_of(write->path());
        if (const auto status = status_if_present(folder)) {
          earlier_filesystems.emplace(status->st_dev, folder);
        }
      }
      path = path_from(tool, line["path"]);
      prepare_place(tool, path);
      write.emplace(path, false, &tool.account);
      if (!tool.request.value("replaces", true)) write->require_new();
      answer += json_line({{"path", protocol::name_to_text(path)}});
    }
    for (std::size_t left = line.value("size", std::size_t{0}); left > 0;) {
      const std::string_view bytes = reader.take(left);
      write.value().add(bytes);
      left -= bytes.size();
    }
  }
  if (write) write->commit(true, set_metadata);
  for (const auto& [device, folder] : earlier_filesystems) sync_filesystem_of(folder);
  write_all(tool.pipe, answer);
  return Json::object();
}

}  // namespace airlock::guest
