#pragma once

#include <filesystem>

/// Where an installed Airlock has its files.
namespace airlock {

/// The data directory that the installed configuration file names.
inline constexpr const char* service_data_dir = "/var/lib/airlock";

inline bool service_has_run() {
  std::error_code hidden;
  return std::filesystem::is_directory(service_data_dir, hidden);
}

/// `share/airlock` of the prefix that this program is in. It need not exist.
inline std::filesystem::path installed_data_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
         "share/airlock";
}

}  // namespace airlock
