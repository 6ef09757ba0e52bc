#include "http/observer.hpp"

#include <spdlog/spdlog.h>

#include "base/json_text.hpp"

namespace airlock::http {

Task<Response> Observer::handle(Request request) {
  const auto start = std::chrono::steady_clock::now();
  const bool reads =
      request.method == "GET" || request.method == "HEAD" || request.method == "OPTIONS";
  Response response = co_await observed_.handle(std::move(request));
  note(response, reads, std::chrono::steady_clock::now() - start);
  co_return response;
}

Response Observer::refuse(const Request& request, int status, std::string message) {
  Response response = observed_.refuse(request, status, std::move(message));
  note(response, false, {});
  return response;
}

void Observer::note(const Response& response, bool reads, std::chrono::duration<double> time) {
  const Served& served = response.served;
  const int status = response.status;
  metrics_.count(served, status, time);

  // A flood is refused many thousand times a second, which the metrics count.
  const bool is_between_nodes = std::string_view(served.api) == "peer";
  const bool is_routine = ((reads || is_between_nodes) && status < 400) || status == 429 ||
                          served.route == "GET /readyz";
  const bool is_wanted =
      logged_ == LoggedRequests::all || (logged_ == LoggedRequests::changes && !is_routine);
  if (!is_wanted && served.fault.empty()) return;
  JsonObject fields;
  fields.add("message", "request")
      .add("request_id", served.cause.request_id)
      .add("api", served.api)
      .add("route", served.route)
      .add("status", status)
      .add("milliseconds", std::llround(1000 * time.count()));
  if (!served.tenant.empty())
    fields.add("tenant", served.tenant).add("principal", served.cause.principal);
  if (!served.sandbox.empty()) fields.add("sandbox", served.sandbox);
  if (!served.fault.empty()) fields.add("error", served.fault);
  spdlog::log(served.fault.empty() ? spdlog::level::info : spdlog::level::err, "{}{}",
              structured_message_mark, fields.text());
}

}  // namespace airlock::http
