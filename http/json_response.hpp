#pragma once

#include "events/support/json.hpp"
#include "http/message.hpp"

namespace airlock::http {

inline Response json_response(int status, const Json& body) {
  return {status, {{"Content-Type", "application/json"}}, to_text(body)};
}

}  // namespace airlock::http
