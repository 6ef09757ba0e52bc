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

/// Sends one request to Firecracker's API, whose answers are trusted no more than its guest.
/// Returns nullopt if the connection ends before the answer.
Task<std::optional<FirecrackerAnswer>> ask_firecracker(UnixSocket socket,
                                                       FirecrackerRequest request);

}  // namespace airlock
