#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/agent/tools/file_entries.hpp"
#include "guest/agent/tools/file_tools.hpp"
#include "guest/files/tar.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

constexpr std::size_t listed_entries_max = 100'000;

class Listing {
 public:
  explicit Listing(const Tool& tool) : pipe_(tool.pipe), entries_(tool) {}

  void add(const std::string& folder, int depth, bool is_top) {
    std::error_code error;
    std::set<std::string> paths;
    for (const auto& child : std::filesystem::directory_iterator(folder, error)) {
      paths.insert(child.path());
      if (++count_ <= listed_entries_max) continue;
      throw Refused("invalid", "there are more than " + std::to_string(listed_entries_max) +
                                   " entries; list a smaller folder, or less deep");
    }
    if (error && is_top) throw std::system_error(error, "cannot list " + in_quotes(folder));
    for (const std::string& path : paths) {
      struct stat status{};
      if (lstat(path.c_str(), &status) < 0) {
        if (errno == ENOENT || !is_top) continue;
        throw_errno("reach", in_quotes(path));
      }
      unsent_ += entries_.line(path, status);
      if (unsent_.size() >= block_bytes) flush();
      if (S_ISDIR(status.st_mode) && depth > 1) add(path, depth - 1, false);
    }
  }

  void flush() { write_all(pipe_, std::exchange(unsent_, {})); }

 private:
  int pipe_;
  FileEntries entries_;
  std::size_t count_ = 0;
  std::string unsent_;
};

// The files of /proc and /sys are made up as they are read, whatever size they claim.
bool has_true_size(const Descriptor& file) {
  struct statfs filesystem{};
  return fstatfs(file.number(), &filesystem) == 0 && filesystem.f_blocks > 0;
}

/// Sends with sendfile(), and returns how much. Plain reads then do the rest, or find the error.
std::uint64_t send_without_copying(const Descriptor& file, int pipe, std::uint64_t length) {
  posix_fadvise(file.number(), 0, 0, POSIX_FADV_SEQUENTIAL);
  std::uint64_t sent = 0;
  for (ssize_t count = 0; (count = sendfile(pipe, file.number(), nullptr, length - sent)) > 0;) {
    sent += count;
  }
  return sent;
}

}  // namespace

Json stat_path(const Tool& tool) {
  const std::string path = path_from(tool, tool.request.at("path"));
  send_entry(tool, path);
  return Json::object();
}

Json list_folder(const Tool& tool) {
  const std::string path = path_from(tool, tool.request.at("path"));
  require_folder(path);
  Listing listing(tool);
  listing.add(path, tool.request.at("depth"), true);
  listing.flush();
  return Json::object();
}

Json send_file(const Tool& tool) {
  const std::string path = path_from(tool, tool.request.at("path"));
  struct stat status{};
  // Checked before opening, since merely opening some devices has side effects.
  check(stat(path.c_str(), &status), "read", in_quotes(path));
  if (tool.on_behalf) refuse_folder(status, path);
  require_regular(status, path);
  const Descriptor file(
      check(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY), "read", in_quotes(path)));
  check(fstat(file.number(), &status), "read", in_quotes(path));

  const bool sized = has_true_size(file);
  std::uint64_t offset = tool.request.at("offset");
  std::uint64_t left = tool.request.at("length");
  Json notice = Json::object();
  if (sized) {
    const std::uint64_t size = status.st_size;
    offset = tool.request.at("from_end") ? size - std::min(left, size) : std::min(offset, size);
    left = std::min(left, size - offset);
    notice = {{"size", size}, {"offset", offset}, {"length", left}};
  } else if (tool.request.at("only_if_sized")) {
    offset = 0;
    left = UINT64_MAX;
  }
  if (offset > 0) check(lseek(file.number(), static_cast<off_t>(offset), SEEK_SET), "seek");

  std::string_view block = read_block(file.number(), left);
  tool.announce(notice);
  if (sized) {
    write_all(tool.pipe, block);
    left -= block.size();
    left -= send_without_copying(file, tool.pipe, left);
    block = read_block(file.number(), left);
  }
  for (; !block.empty(); block = read_block(file.number(), left)) {
    write_all(tool.pipe, block);
    left -= block.size();
  }
  if (sized && left > 0) throw Refused("conflict", in_quotes(path) + " shrank while it was read");
  return Json::object();
}

Json send_archive(const Tool& tool) {
  const Json& given = tool.request.at("path");
  bool announced = false;
  // Announced only with the first bytes, so that a small unreadable tree gets a proper refusal.
  files::pack(path_from(tool, given), files::top_name_of(bytes_of_name(given)),
              [&](std::string_view bytes) {
                if (!std::exchange(announced, true)) tool.announce(Json::object());
                write_all(tool.pipe, bytes);
              });
  return Json::object();
}

}  // namespace airlock::guest
