#pragma once

#include "http/metrics.hpp"

namespace airlock::http {

/// A message that starts with this goes on with a JSON object, whose members are its fields.
inline constexpr char structured_message_mark = '\x1e';

/// `changes`: all but reads and calls between nodes that succeed, and 429s.
BOOST_DEFINE_ENUM_CLASS(LoggedRequests, none, changes, all)

/// Counts and logs what another handler answers. It sees no header's value, query or body.
class Observer final : public Handler {
 public:
  Observer(Handler& observed, Metrics& metrics, LoggedRequests logged)
      : observed_(observed), metrics_(metrics), logged_(logged) {}

  [[nodiscard]] BodyPlan plan_body(const Request& head) const override {
    return observed_.plan_body(head);
  }
  [[nodiscard]] std::string tenant_of(const Request& head) const override {
    return observed_.tenant_of(head);
  }
  Task<Response> handle(Request request) override;
  Response refuse(const Request& request, int status, std::string message) override;

 private:
  void note(const Response& response, bool reads, std::chrono::duration<double> time);

  Handler& observed_;
  Metrics& metrics_;
  LoggedRequests logged_;
};

}  // namespace airlock::http
