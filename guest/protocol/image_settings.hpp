#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace airlock::protocol {

inline constexpr const char* default_search_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A template's defaults for commands. They are a file in its root, so every sandbox has them.
struct ImageSettings {
  std::map<std::string, std::string> env;
  std::string workdir;
  bool boots_systemd = false;  ///< If the root has it.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ImageSettings, env, workdir, boots_systemd)

inline constexpr const char* image_settings_path = "/.airlock-image.json";

/// A shell with the common utilities built in, which every guest has, whatever its image.
inline constexpr const char* own_shell_path = "/dev/.airlock/sh";

}  // namespace airlock::protocol
