#pragma once

#include "base/json.hpp"

namespace airlock::http {

/// A span's place in a trace. Ids are in hex.
struct SpanContext {
  std::string trace;
  std::string span;
  bool is_sampled = true;
};

/// Reads the `traceparent` header of W3C's Trace Context. Empty if it is not valid.
std::optional<SpanContext> parse_traceparent(std::string_view header);

/// The time of a span, which is finer than that of an event.
using SpanTime = std::chrono::sys_time<std::chrono::nanoseconds>;

struct Span {
  std::string name;
  SpanContext context;
  std::string parent;  ///< Empty for the root of a trace.
  bool is_request = false;
  SpanTime began_at;
  SpanTime ended_at;
  Json attributes = Json::object();  ///< Texts and integers. The rest and empty texts are left out.
  bool has_failed = false;
};

/// The body of an OTLP/HTTP export, in its JSON encoding.
std::string otlp_request(const std::string& node, const std::vector<Span>& spans);

}  // namespace airlock::http
