#pragma once

#include "base/error.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// The format of a client's errors: that of one of SPACE's two planes, of E2B's control plane, or
/// of the Connect protocol of E2B's agent.
enum class Dialect { management, data, e2b, connect_unary, connect_stream };

inline bool is_native(Dialect dialect) {
  return dialect == Dialect::management || dialect == Dialect::data;
}

/// The error response, in the client's dialect, for whatever has been thrown.
Response refusal_in(Dialect dialect, const std::exception& exception,
                    const std::string& request_id);

}  // namespace airlock::http
