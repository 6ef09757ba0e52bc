#pragma once

#include <memory>

#include "cli/endpoint.hpp"
#include "cli/options.hpp"

namespace airlock::cli {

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
