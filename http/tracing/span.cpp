#include "http/tracing/span.hpp"

namespace airlock::http {
namespace {

// The numbers of OTLP's enumerations.
constexpr int internal_span_kind = 1;
constexpr int server_span_kind = 2;
constexpr int error_span_status = 2;

Json otlp_attributes(const Json& values) {
  Json attributes = Json::array();
  for (const auto& [key, value] : values.items()) {
    if (value.is_number_integer()) {
      attributes.push_back({{"key", key}, {"value", {{"intValue", value.dump()}}}});
    } else if (value.is_string() && !value.get_ref<const std::string&>().empty()) {
      attributes.push_back({{"key", key}, {"value", {{"stringValue", value}}}});
    }
  }
  return attributes;
}

Json otlp_span(const Span& span) {
  Json encoded{{"traceId", span.context.trace},
               {"spanId", span.context.span},
               {"name", span.name},
               {"kind", span.is_request ? server_span_kind : internal_span_kind},
               {"startTimeUnixNano", std::to_string(span.began_at.time_since_epoch().count())},
               {"endTimeUnixNano", std::to_string(span.ended_at.time_since_epoch().count())},
               {"attributes", otlp_attributes(span.attributes)}};
  if (!span.parent.empty()) encoded["parentSpanId"] = span.parent;
  if (span.has_failed) encoded["status"] = {{"code", error_span_status}};
  return encoded;
}

}  // namespace

// It is version-trace-span-flags, and a later version may go on after another hyphen.
std::optional<SpanContext> parse_traceparent(std::string_view header) {
  constexpr std::string_view form = "00-00000000000000000000000000000000-0000000000000000-00";
  const auto fits = [](char expected, char given) {
    return expected == '-' ? given == '-' : std::string_view("0123456789abcdef").find(given) < 16;
  };
  if (!std::ranges::equal(form, header.substr(0, form.size()), fits) || header.starts_with("ff"))
    return std::nullopt;
  if (header.size() > form.size() && (header.starts_with("00") || header[form.size()] != '-'))
    return std::nullopt;
  SpanContext context{std::string(header.substr(3, 32)), std::string(header.substr(36, 16)),
                      std::stoi(std::string(header.substr(53, 2)), nullptr, 16) % 2 == 1};
  if (context.trace == form.substr(3, 32) || context.span == form.substr(36, 16))
    return std::nullopt;
  return context;
}

std::string otlp_request(const std::string& node, const std::vector<Span>& spans) {
  Json scoped{{"scope", {{"name", "airlock"}}}, {"spans", Json::array()}};
  for (const Span& span : spans) scoped["spans"].push_back(otlp_span(span));
  const Json service{{"service.name", "airlock"},
                     {"service.version", AIRLOCK_VERSION},
                     {"service.instance.id", node}};
  const Json resource{{"resource", {{"attributes", otlp_attributes(service)}}},
                      {"scopeSpans", Json::array({std::move(scoped)})}};
  return to_text({{"resourceSpans", Json::array({resource})}});
}

}  // namespace airlock::http
