#pragma once

#include <string>
#include <vector>

namespace airlock::cli {

struct PortPair {
  int local = 0;  ///< 0 takes a free one.
  int remote = 0;
};

/// Reads `PORT`, `LOCAL:PORT` or `:PORT`. Throws `invalid_request`.
PortPair parse_port_pair(const std::string& text);

struct PortForwardOptions {
  std::string data_dir;
  std::string sandbox;
  std::string address = "127.0.0.1";
  std::vector<std::string> ports;
};

/// `airlock port-forward`. It runs until it is interrupted.
int forward_ports(const PortForwardOptions& options);

}  // namespace airlock::cli
