#pragma once

#include "base/curl_client.hpp"
#include "http/tracing/span.hpp"
#include "service/core.hpp"

namespace airlock::http {

/// Sends spans to an OpenTelemetry collector, in batches. No request waits for it: past a bound,
/// spans are dropped. For the I/O thread only.
class SpanExporter {
 public:
  /// `endpoint` is the collector's URL for OTLP/HTTP, without /v1/traces.
  SpanExporter(const Core& core, const std::string& endpoint);

  void add(Span span);
  /// Tries once to send what is waiting, for a few seconds at most.
  Task<void> flush();

 private:
  Task<void> send_until_empty();
  /// Returns false if the collector may take the batch later.
  Task<bool> send_batch();

  const Core& core_;
  std::string url_;
  CurlClient client_;
  std::deque<Span> waiting_;
  Semaphore sending_;
  bool is_scheduled_ = false;
  std::string last_failure_;
};

}  // namespace airlock::http
