#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

#include "guest/agent/tools/tool.hpp"

namespace airlock::guest {

/// A file's metadata is its extended attributes whose names begin with this.
inline constexpr std::string_view metadata_prefix = "user.e2b.";

/// Returns the full names of the file's metadata attributes. Follows symbolic links.
std::vector<std::string> metadata_attributes(const std::string& path);

/// Returns `json` as one line with its newline. A byte that is not UTF-8 becomes U+FFFD.
std::string json_line(const nlohmann::json& json);

/// Describes files to the host as JSON. With Tool::on_behalf it adds the owners' names, the
/// metadata, and the target of a symbolic link.
class FileEntries {
 public:
  explicit FileEntries(const Tool& tool);

  /// `status` is from lstat().
  [[nodiscard]] nlohmann::json describe(const std::string& path, const struct stat& status) const;
  [[nodiscard]] std::string line(const std::string& path, const struct stat& status) const {
    return json_line(describe(path, status));
  }

 private:
  bool in_full_;
  std::map<std::string, std::string> users_;
  std::map<std::string, std::string> groups_;
};

void send_entry(const Tool& tool, const std::string& path);

}  // namespace airlock::guest
