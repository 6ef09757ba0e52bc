#include "http/transport/common_headers.hpp"

#include <algorithm>

#include "base/crypto.hpp"
#include "events/ids.hpp"

namespace airlock::http {

std::string request_id_of(const Request& request, Instant now) {
  constexpr std::size_t request_id_bytes_max = 128;
  std::string_view given = request.header("x-request-id").value_or("");
  if (given.empty()) given = request.header("x-correlation-id").value_or("");
  const bool plain = std::ranges::all_of(given, [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("._:-").find(static_cast<char>(character)) != std::string_view::npos;
  });
  // It is stored and logged, so it must not be a token that was put there by mistake.
  const bool may_be_token = given.find("alk_") != std::string_view::npos ||
                            given.find("e2b_") != std::string_view::npos ||
                            given.find("dpt_") != std::string_view::npos;
  if (plain && !may_be_token && !given.empty() && given.size() <= request_id_bytes_max)
    return std::string(given);
  return make_id(id_prefix::request, now, random_bytes);
}

// Any origin may call: credentials travel only in a header that a page must set itself.
Response with_common_headers(Response response, const std::string& request_id) {
  response.served.cause.request_id = request_id;
  response.headers.insert(
      response.headers.end(),
      {{"x-request-id", request_id},
       {"Access-Control-Allow-Origin", "*"},
       {"Access-Control-Expose-Headers",
        "x-request-id, retry-after, preference-applied, x-next-token, should-retry"},
       {"X-Content-Type-Options", "nosniff"}});
  return response;
}

void add_retry_after(Response& response) { response.headers.emplace_back("Retry-After", "2"); }

Response preflight_response() {
  return {204,
          {{"Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE"},
           {"Access-Control-Allow-Headers",
            "authorization, content-type, idempotency-key, last-event-id, prefer, x-request-id, *"},
           {"Access-Control-Max-Age", "86400"}}};
}

}  // namespace airlock::http
