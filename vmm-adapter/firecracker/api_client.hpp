#pragma once

#include "base/json.hpp"
#include "vmm-adapter/unix_socket.hpp"

namespace airlock {

struct FirecrackerRequest {
  std::string method;
  std::string target;
  Json body;  ///< Null for none.
};

struct FirecrackerAnswer {
  Json body;
  std::optional<std::string> fault;  ///< Why the request was refused, if it was.
};

/// Sends one request to Firecracker's API, which is no more trusted than its guest.
/// Empty if the connection ends first.
Task<std::optional<FirecrackerAnswer>> ask_firecracker(UnixSocket socket,
                                                       FirecrackerRequest request);

}  // namespace airlock
