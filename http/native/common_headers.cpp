#include "http/native/common_headers.hpp"

namespace airlock::http::native {

// Any origin may call: credentials travel only in a header that a page must set itself.
Response with_common_headers(Response response, const std::string& request_id) {
  response.headers.insert(
      response.headers.end(),
      {{"x-request-id", request_id},
       {"Access-Control-Allow-Origin", "*"},
       {"Access-Control-Expose-Headers", "x-request-id, retry-after, preference-applied"},
       {"X-Content-Type-Options", "nosniff"}});
  return response;
}

Response preflight_response() {
  return {204,
          {{"Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE"},
           {"Access-Control-Allow-Headers",
            "authorization, content-type, idempotency-key, last-event-id, prefer, x-request-id, *"},
           {"Access-Control-Max-Age", "86400"}}};
}

}  // namespace airlock::http::native
