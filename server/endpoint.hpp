#pragma once

#include <optional>
#include <string>

#include "events/log/data_directory.hpp"

namespace airlock {

struct Endpoint {
  std::string api_url;
  std::string data_plane_url;
  std::string token;
  std::string domain;   ///< Of guests' ports. Empty if it is not known.
  std::string ca_file;  ///< The certificates to trust. Empty: the system's.
};

/// The server that runs on a data directory.
std::optional<Endpoint> find_server(const DataDirectory& data);
Endpoint require_server(const DataDirectory& data);

/// The server that SPACE_API_URL names, if that is set.
std::optional<Endpoint> server_from_environment();

/// The user's data directory. Root, if it has none, gets that of the installed service.
std::string default_data_dir();

/// The server that SPACE_API_URL names, unless `data_dir` is not the default and has a server.
Endpoint locate_server(const std::string& data_dir);

}  // namespace airlock
