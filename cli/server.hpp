#pragma once

#include <memory>

#include "cli/options.hpp"
#include "events/store/data_directory.hpp"

namespace airlock::cli {

/// How clients reach a server.
struct Endpoint {
  std::string api_url;
  std::string data_plane_url;
  std::string token;
};

/// Empty unless a server is running on the directory.
std::optional<Endpoint> find_server(const DataDirectory& data);

/// Like find_server(), but throws if there is none.
Endpoint require_server(const DataDirectory& data);

enum class ServerRole {
  standalone,  ///< SIGINT, SIGTERM and SIGHUP stop it, and its VMs can outlive it.
  temporary,   ///< Part of another command. Its VMs die with the process.
};

/// The whole server, wired together.
class Server {
 public:
  /// Claims the directory and the ports and opens the log, or throws why it cannot.
  Server(const ServeOptions& options, ServerRole role);
  ~Server();

  [[nodiscard]] const Endpoint& endpoint() const;

  /// Serves on the calling thread until it is stopped.
  void run();
  /// Any thread may call it.
  void stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::cli
