#pragma once

#include <memory>

#include "images/templates.hpp"
#include "server/endpoint.hpp"
#include "server/options.hpp"

namespace airlock {

enum class ServerRole {
  standalone,  ///< SIGINT, SIGTERM and SIGHUP stop it, and its VMs can outlive it.
  temporary,   ///< Part of another command. Its VMs die with the process.
};

/// What runs a server's sandboxes. It is a seam for the benchmarks: no option leads to it.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual Vmm& vmm() = 0;
  virtual Templates& templates() = 0;
};

using BackendFactory = std::function<std::unique_ptr<Backend>(const Runtime&)>;

/// The whole server, wired together.
class Server {
 public:
  /// Claims the directory and the ports and opens the log, or throws why it cannot.
  Server(const ServeOptions& options, ServerRole role, const BackendFactory& substitute = {});
  ~Server();

  [[nodiscard]] const Endpoint& endpoint() const;

  /// `expelled`: its cluster has given it up, and a new Server has to join again.
  enum class Ending { stopped, expelled };

  /// Serves on the calling thread.
  Ending run();
  /// Makes run() return. Any thread may call it.
  void stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock
