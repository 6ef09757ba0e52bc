#include "http/tracing/span_exporter.hpp"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/trim.hpp>

namespace airlock::http {
namespace {

constexpr std::size_t waiting_spans_max = 16384;
constexpr std::ptrdiff_t spans_per_batch = 512;
constexpr std::chrono::seconds span_gathering_time{1};
constexpr std::chrono::seconds export_retry_delay_max{30};
constexpr std::chrono::seconds export_timeout{10};
constexpr std::chrono::seconds last_export_timeout{3};

std::string traces_url(const std::string& endpoint) {
  constexpr std::string_view path = "/v1/traces";
  const std::string url =
      boost::trim_right_copy_if(boost::trim_copy(endpoint), boost::is_any_of("/"));
  if (!parse_http_url(url)) {
    throw Failure(Errc::invalid_request,
                  "--otlp-endpoint must be an http or https URL, such as http://localhost:4318");
  }
  return url.ends_with(path) ? url : url + std::string(path);
}

}  // namespace

SpanExporter::SpanExporter(const Core& core, const std::string& endpoint)
    : core_(core),
      url_(traces_url(endpoint)),
      client_(core.runtime().io, {}),
      sending_(core.runtime().io, 1) {}

void SpanExporter::add(Span span) {
  if (waiting_.size() < waiting_spans_max) waiting_.push_back(std::move(span));
  if (!std::exchange(is_scheduled_, true)) spawn(core_.runtime().io, send_until_empty());
}

Task<void> SpanExporter::send_until_empty() {
  for (Duration delay = span_gathering_time; !waiting_.empty();) {
    if (delay > span_gathering_time || std::ssize(waiting_) < spans_per_batch)
      co_await core_.runtime().clock.sleep(delay);
    delay = co_await send_batch() ? span_gathering_time
                                  : std::min<Duration>(2 * delay, export_retry_delay_max);
  }
  is_scheduled_ = false;
}

Task<void> SpanExporter::flush() {
  const auto send_all = [this]() -> Task<void> {
    while (!waiting_.empty() && co_await send_batch()) {
    }
  };
  co_await core_.runtime().clock.finishes_within(last_export_timeout, send_all());
}

Task<bool> SpanExporter::send_batch() {
  const Semaphore::Guard alone = co_await sending_.acquire();
  const std::vector<Span> batch(waiting_.begin(),
                                waiting_.begin() + std::min(std::ssize(waiting_), spans_per_batch));
  if (batch.empty()) co_return true;
  const std::string node = core_.node_name();
  std::string body =
      co_await blocking(core_.runtime().pool, [&] { return otlp_request(node, batch); });
  const CurlReply reply = co_await client_.send({.method = "POST",
                                                 .url = url_,
                                                 .headers = {"Content-Type: application/json"},
                                                 .body = std::move(body),
                                                 .timeout = export_timeout,
                                                 .wants_only_status = true});
  std::string failure = reply.failure;
  if (failure.empty() && reply.status / 100 != 2)
    failure = "status " + std::to_string(reply.status);
  if (std::exchange(last_failure_, failure) != failure && !failure.empty())
    spdlog::warn("the collector of traces does not take them: {}", failure);
  // OTLP allows a retry only after these.
  constexpr std::array passing{429L, 502L, 503L, 504L};
  if (!reply.failure.empty() || std::ranges::count(passing, reply.status) > 0) co_return false;
  waiting_.erase(waiting_.begin(), waiting_.begin() + std::ssize(batch));
  co_return true;
}

}  // namespace airlock::http
