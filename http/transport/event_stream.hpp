#pragma once

#include "http/transport/message.hpp"

/// Server-sent events.
namespace airlock::http {

inline constexpr std::string_view event_stream_type = "text/event-stream";

/// Sent when a stream has been quiet for this long, so that proxies leave it open.
inline constexpr std::chrono::seconds keep_alive_interval{15};
inline constexpr const char* keep_alive_comment = ":\n\n";

/// `data` must be one line.
inline void append_stream_event(std::string& text, std::string_view type, std::string_view data,
                                std::optional<std::uint64_t> id) {
  constexpr std::size_t framing_bytes = 48;
  text.reserve(text.size() + type.size() + data.size() + framing_bytes);
  text.append("event: ").append(type).append("\ndata: ").append(data);
  if (id) text.append("\nid: ").append(std::to_string(*id));
  text.append("\n\n");
}

inline std::string stream_event(std::string_view type, std::string_view data,
                                std::optional<std::uint64_t> id = std::nullopt) {
  std::string text;
  append_stream_event(text, type, data, id);
  return text;
}

inline Response stream_response(int status, std::function<Task<void>(BodyWriter)> stream) {
  return {
      .status = status,
      .headers = {{"Content-Type", std::string(event_stream_type)}, {"Cache-Control", "no-cache"}},
      .stream = std::move(stream)};
}

/// For a stream that goes on from any of its ids, if the same request names that.
inline Response resumable(Response stream) {
  stream.resume = [](Request& /*same*/) {};
  return stream;
}

}  // namespace airlock::http
