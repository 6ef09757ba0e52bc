#include "guest/agent/tools/file_entries.hpp"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <filesystem>
#include <sstream>

#include "guest/agent/refusal.hpp"
#include "guest/agent/tools/file_access.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;
using protocol::name_to_text;

// Twice what an upload may set. A program can set more on some filesystems.
constexpr std::size_t shown_metadata_bytes_max = 8192;

const char* type_of(mode_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  return S_ISLNK(mode) ? "symlink" : "other";
}

std::int64_t milliseconds_of(const timespec& time) {
  constexpr std::int64_t seconds_max = 253'402'300'799;  // The end of the year 9999.
  return std::clamp<std::int64_t>(time.tv_sec, 0, seconds_max) * 1000 + time.tv_nsec / 1'000'000;
}

Json basic_entry(const std::string& path, const struct stat& status) {
  Json entry{{"path", name_to_text(without_final_slash(path))},
             {"type", type_of(status.st_mode)},
             {"size_bytes", status.st_size},
             {"mode", status.st_mode & ALLPERMS},
             {"modified_ms", milliseconds_of(status.st_mtim)},
             {"owner_uid", status.st_uid},
             {"owner_gid", status.st_gid},
             {"link_count", status.st_nlink}};
  if (S_ISLNK(status.st_mode)) {
    std::error_code error;  // /proc has links that only their owner may read.
    const std::string target = std::filesystem::read_symlink(path, error);
    if (!error) entry["symlink_target"] = name_to_text(target);
  }
  return entry;
}

/// The lines of /etc/passwd and of /etc/group both begin `name:password:id`.
std::map<std::string, std::string> read_names_by_id(const std::string& path) {
  std::map<std::string, std::string> names;
  const std::optional<struct stat> status = status_if_present(path);
  if (!status || !S_ISREG(status->st_mode)) return names;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    std::array<std::string, 3> start;
    for (std::string& field : start) std::getline(fields, field, ':');
    names.emplace(start[2], start[0]);
  }
  return names;
}

std::string name_or_number(const std::map<std::string, std::string>& names, id_t id) {
  const std::string number = std::to_string(id);
  const auto found = names.find(number);
  return found == names.end() ? number : found->second;
}

Json read_metadata(const std::string& path) {
  static std::array<char, shown_metadata_bytes_max> value;
  Json metadata = Json::object();
  std::size_t bytes = 0;
  for (const std::string& attribute : metadata_attributes(path)) {
    const ssize_t size = getxattr(path.c_str(), attribute.c_str(), value.data(), value.size());
    if (size < 0) continue;
    bytes += attribute.size() + size;
    if (bytes > shown_metadata_bytes_max) break;
    metadata[attribute.substr(metadata_prefix.size())] = std::string(value.data(), size);
  }
  return metadata;
}

}  // namespace

std::vector<std::string> metadata_attributes(const std::string& path) {
  static std::array<char, XATTR_LIST_MAX> list;
  const ssize_t size = listxattr(path.c_str(), list.data(), list.size());
  std::vector<std::string> attributes;
  for (ssize_t offset = 0; offset < size;) {
    const std::string_view name = list.data() + offset;
    if (name.starts_with(metadata_prefix)) attributes.emplace_back(name);
    offset += static_cast<ssize_t>(name.size()) + 1;
  }
  return attributes;
}

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

FileEntries::FileEntries(const Tool& tool) : in_full_(tool.on_behalf) {
  if (!in_full_) return;
  users_ = read_names_by_id("/etc/passwd");
  groups_ = read_names_by_id("/etc/group");
}

Json FileEntries::describe(const std::string& path, const struct stat& status) const {
  if (!in_full_) return basic_entry(path, status);
  Json entry{{"own", basic_entry(path, status)},
             {"owner", name_or_number(users_, status.st_uid)},
             {"group", name_or_number(groups_, status.st_gid)},
             {"metadata", read_metadata(path)},
             {"accessed_ms", milliseconds_of(status.st_atim)},
             {"changed_ms", milliseconds_of(status.st_ctim)}};
  struct stat target{};
  if (S_ISLNK(status.st_mode) && stat(path.c_str(), &target) == 0) {
    std::error_code error;  // /proc has links to pipes and sockets, which have no path.
    const std::string resolved = std::filesystem::canonical(path, error);
    entry["target"] = basic_entry(error ? path : resolved, target);
  }
  return entry;
}

void send_entry(const Tool& tool, const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) < 0) {
    // With `on_behalf`, a path below a file is reported as missing, not as invalid.
    if (tool.on_behalf && errno == ENOTDIR) errno = ENOENT;
    throw_errno("reach", in_quotes(path));
  }
  write_all(tool.pipe, FileEntries(tool).line(path, status));
}

}  // namespace airlock::guest
