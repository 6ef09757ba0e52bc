#pragma once

#include <string>
#include <utility>
#include <vector>

namespace airlock::cli {

/// The settings in a TOML file, as flag names without their dashes, and values as text.
/// Throws what is wrong with the file, and where.
std::vector<std::pair<std::string, std::string>> read_config_file(const std::string& path);

}  // namespace airlock::cli
