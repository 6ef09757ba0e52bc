#pragma once

#include <optional>
#include <string>

namespace airlock::cli {

struct CopyOptions {
  std::string data_dir;
  std::string source;
  std::string target;
  std::optional<std::string> user;
  std::optional<std::string> step;  ///< A number, or "now".
  bool follow_link = false;
};

/// `airlock cp`, by the rules of `docker cp`.
void copy_files(const CopyOptions& options);

}  // namespace airlock::cli
