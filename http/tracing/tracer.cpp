#include "http/tracing/tracer.hpp"

#include "base/crypto.hpp"

namespace airlock::http {
namespace {

constexpr std::size_t followed_max = 16384;
constexpr std::chrono::hours following_time_max{24};
constexpr std::size_t trace_id_bytes = 16;
constexpr std::size_t span_id_bytes = 8;

std::string new_span_id() { return to_hex(random_bytes(span_id_bytes)); }

}  // namespace

Task<Response> Tracer::handle(Request request) {
  const std::optional<SpanContext> caller =
      parse_traceparent(request.header("traceparent").value_or(""));
  // With nobody's trace to join, reads would bury the rest.
  const std::string method = request.method;
  const bool reads = method == "GET" || method == "HEAD" || method == "OPTIONS";
  if (caller ? !caller->is_sampled : reads) co_return co_await traced_.handle(std::move(request));

  Span span{
      .context = {caller ? caller->trace : to_hex(random_bytes(trace_id_bytes)), new_span_id()},
      .parent = caller ? caller->span : "",
      .is_request = true,
      .began_at = std::chrono::system_clock::now()};
  request.on_begun = [this, parent = span.context](const std::string& tenant,
                                                   const std::string& id) {
    if (followed_ < followed_max) spawn(core_.runtime().io, follow(parent, tenant, id));
  };
  // A node that this one passes the request to makes its span below this one. A guest gets the
  // headers as they were sent.
  if (!traced_.plan_body(request).forwarded)
    request.headers["traceparent"] = "00-" + span.context.trace + '-' + span.context.span + "-01";
  Response response = co_await traced_.handle(std::move(request));

  const Served& served = response.served;
  // Nobody without a token can fill the collector, nor can a flood.
  if (served.tenant.empty() || (!caller && response.status == 429)) co_return response;
  span.name = served.route;
  span.ended_at = std::chrono::system_clock::now();
  span.has_failed = response.status >= 500;
  span.attributes = {{"http.request.method", served.route == "unknown" ? "_OTHER" : method},
                     {"http.route", served.route.substr(served.route.find(' ') + 1)},
                     {"http.response.status_code", response.status},
                     {"airlock.api", served.api},
                     {"airlock.request_id", served.cause.request_id},
                     {"airlock.tenant", served.tenant},
                     {"airlock.sandbox", served.sandbox}};
  exporter_.add(std::move(span));
  co_return response;
}

Task<void> Tracer::follow(SpanContext parent, std::string tenant, std::string id) {
  const bool is_operation = id.starts_with(id_prefix::operation);
  if (!is_operation && !id.starts_with(id_prefix::process)) co_return;
  const auto add_span = [&]() -> Task<void> {
    Span span = co_await (is_operation ? end_of_operation(tenant, id) : end_of_command(id));
    span.context = {parent.trace, new_span_id()};
    span.parent = parent.span;
    span.attributes["airlock.tenant"] = tenant;
    exporter_.add(std::move(span));
  };
  ++followed_;
  // What leaves this node before its end gets no span.
  co_await error_from(
      discard(core_.runtime().clock.finishes_within(following_time_max, add_span())));
  --followed_;
}

Task<Span> Tracer::end_of_operation(std::string tenant, std::string id) const {
  Operation operation;
  while (!operation.ended())
    operation = co_await core_.sandboxes().operation({tenant}, id, following_time_max);
  co_return Span{
      .name = name_of(operation.kind),
      .began_at = operation.created_at,
      .ended_at = *operation.completed_at,
      .attributes = {{"airlock.operation", id},
                     {"airlock.sandbox", operation.sandbox},
                     {"error.type", operation.error ? name_of(operation.error->code) : ""}},
      .has_failed = operation.error.has_value()};
}

Task<Span> Tracer::end_of_command(std::string id) const {
  const Session session = (co_await core_.sessions().progress_beyond(id, UINT64_MAX)).session;
  Span span{.name = "command",
            .began_at = session.created_at,
            .ended_at = session.exited_at.value_or(session.updated_at),
            .attributes = {{"airlock.session", id}, {"airlock.sandbox", session.sandbox}},
            .has_failed = !session.end};
  if (const std::optional<ProcessEnd>& end = session.end) {
    span.attributes["process.exit.code"] = end->exit_code;
    span.attributes["airlock.status"] = end->status;
    if (end->usage) {
      span.attributes["airlock.cpu_ms"] = end->usage->cpu_ms;
      span.attributes["airlock.peak_memory_bytes"] = end->usage->peak_memory_bytes;
    }
  }
  co_return span;
}

}  // namespace airlock::http
