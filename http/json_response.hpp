#pragma once

#include "base/json_text.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

inline Response json_response(int status, const Json& body) {
  return {status, {{"Content-Type", "application/json"}}, to_text(body)};
}

template <std::same_as<JsonObject> Object>
Response json_response(int status, Object body) {
  return {status, {{"Content-Type", "application/json"}}, std::move(body).text()};
}

}  // namespace airlock::http
