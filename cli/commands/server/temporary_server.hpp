#pragma once

#include <thread>

#include "network/egress_settings.hpp"
#include "server/server.hpp"

namespace airlock::cli {

/// A server inside another command, on free loopback ports and a data directory that it removes.
class TemporaryServer {
 public:
  /// If the folder `beside` is given and may be written to, the directory is on its filesystem.
  explicit TemporaryServer(const VmmSettings& host, const EgressSettings& egress = {},
                           const Path& beside = {});
  ~TemporaryServer();

  [[nodiscard]] const Endpoint& endpoint() const { return server_.endpoint(); }

 private:
  struct Folder {
    explicit Folder(const Path& beside);
    Folder(const Folder&) = delete;
    ~Folder();
    Path path;
  };

  Folder folder_;
  Server server_;
  std::jthread thread_;
};

}  // namespace airlock::cli
