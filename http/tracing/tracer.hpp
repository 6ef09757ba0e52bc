#pragma once

#include "http/tracing/span_exporter.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Makes a span of each request that another handler answers, and below it one of the operation or
/// the command that it has begun. No span has a text that a user has typed.
class Tracer final : public Handler {
 public:
  Tracer(Handler& traced, const Core& core, const std::string& endpoint)
      : traced_(traced), core_(core), exporter_(core, endpoint) {}

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override {
    return traced_.plan_body(head);
  }
  [[nodiscard]] std::string tenant_of(const Request& head) const override {
    return traced_.tenant_of(head);
  }
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override {
    return traced_.refuse(request, status, std::move(message));
  }

  Task<void> flush() { return exporter_.flush(); }

 private:
  Task<void> follow(SpanContext parent, std::string tenant, std::string id);
  Task<Span> end_of_operation(std::string tenant, std::string id) const;
  Task<Span> end_of_command(std::string id) const;

  Handler& traced_;
  const Core& core_;
  SpanExporter exporter_;
  std::size_t followed_ = 0;
};

}  // namespace airlock::http
