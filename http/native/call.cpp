#include "http/native/call.hpp"

#include "base/untrusted_json.hpp"
#include "http/native/route_input.hpp"
#include "http/transport/event_stream.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t idempotency_key_bytes_max = 1024;
constexpr std::uint64_t wait_seconds_max = 300;
constexpr std::uint64_t page_size_default = 100;
constexpr std::uint64_t page_size_max = 1000;

// The largest integer that JavaScript can hold is one less.
constexpr std::uint64_t event_id_end = std::uint64_t{1} << 53;

void require_session_id(std::string_view text) {
  if (is_session_id(text)) return;
  throw Failure(Errc::invalid_request, "session_id must be a prefix such as proc_ and a UUID");
}

}  // namespace

void require_session_url(const Request& request, std::string_view session) {
  for (const char* name : {"token", "access_token", "data_plane_token"}) {
    if (!request.query.contains(name)) continue;
    throw Failure(Errc::invalid_request, "a token may not be in the URL, where it would be logged");
  }
  require_session_id(session);
}

std::string scoped_key(std::string scope, const Request& request) {
  const std::string_view key = request.header("idempotency-key").value_or("");
  const bool printable = std::ranges::all_of(key, [](char character) {
    return (character >= ' ' && character <= '~') || character == '\t';
  });
  if (key.empty() || key.size() > idempotency_key_bytes_max || !printable) {
    throw Failure(Errc::invalid_request,
                  "this route needs an Idempotency-Key header of 1 to 1024 printable ASCII "
                  "characters; a new UUID for each request will do");
  }
  return std::move(scope.append("\n").append(key));
}

std::string Call::session_id() const {
  const std::string& text = parameters.at("session_id");
  require_session_id(text);
  return text;
}

std::string Call::id(std::string_view parameter, std::string_view prefix) const {
  const std::string& text = parameters.find(parameter)->second;
  if (is_id(text, prefix)) return text;
  throw Failure(Errc::invalid_request,
                std::string(parameter).append(" must be ").append(prefix).append(" and a UUID"));
}

Json Call::json_body() const {
  if (!names_media_type(request, "content-type", "application/json")) {
    throw InvalidRequest(415, "send the body with Content-Type: application/json");
  }
  Json body = parse_untrusted_json(request.body, request_values_max);
  require_known_keys(route, body);
  return body;
}

Json Call::optional_json_body() const {
  return request.body.empty() ? Json::object() : json_body();
}

std::string Call::scope() const {
  std::string text = route.method + ' ' + route.pattern.text();
  for (const auto& [name, value] : parameters) text += ' ' + value;
  return text;
}

Idempotency Call::idempotency(const Json& meaning) const {
  return {scoped_key(scope(), request), to_text(meaning)};
}

bool Call::accepts_event_stream() const {
  return names_media_type(request, "accept", event_stream_type);
}

std::optional<std::uint64_t> Call::last_event_id() const {
  const std::string_view text = request.header("last-event-id").value_or("");
  if (text.empty()) return std::nullopt;
  const std::optional<std::uint64_t> number = parse_unsigned(text);
  if (number && *number < event_id_end) return number;
  throw Failure(Errc::invalid_request, "Last-Event-ID must be an id that this stream has sent");
}

Duration Call::timeout() const {
  return std::chrono::seconds(std::min(preferred_wait(request).value_or(0), wait_seconds_max));
}

Response Call::with_timeout_applied(Response response) const {
  if (preferred_wait(request)) {
    response.headers.emplace_back("Preference-Applied",
                                  "wait=" + std::to_string(timeout().count() / 1000));
  }
  return response;
}

PageRequest Call::page_request() const {
  PageRequest page{.limit = page_size_default, .may_lack_nodes = true};
  if (const auto limit = request.query.find("limit"); limit != request.query.end()) {
    const std::optional<std::uint64_t> number = parse_unsigned(limit->second);
    if (!number || *number > UINT16_MAX) {
      throw Failure(Errc::invalid_request, "limit must be from 0 to 65535", {{"field", "limit"}});
    }
    if (*number != 0) page.limit = std::min(*number, page_size_max);
  }
  const auto cursor = request.query.find("cursor");
  if (cursor != request.query.end() && !cursor->second.empty()) {
    page.after = credentials.read_cursor(scope(), cursor->second);
  }
  return page;
}

}  // namespace airlock::http::native
